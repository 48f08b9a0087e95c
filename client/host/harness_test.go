package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
	"github.com/muster/muster/test/testenv"
)

// TestMain lets the test binary be the keeper, and some of the tasks.
func TestMain(m *testing.M) {
	switch role := append(os.Args, "")[1]; role {
	case "keeper":
		if err := keeper.Main(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case "hog":
		hog(os.Args[2])
	case "agent":
		doomedAgent(os.Args[2])
	default:
		// A race-enabled binary would sleep for a second as it ends.
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		m.Run()
	}
}

// node is a machine with a test in the place of its agent.
type node struct {
	testing.TB
	*Machine
	config Config
	found  *nodeenv.Machine
	work   string // where tasks start; any account can write there

	runs    map[agent.Key]agent.Run
	samples map[agent.Key]structs.Usage
	lastID  structs.AllocID
}

// openFolder makes a folder that other accounts can reach, unlike t.TempDir.
func openFolder(t testing.TB, mode os.FileMode) string {
	folder, err := os.MkdirTemp("", "muster-test-")
	must(t, errors.Join(err, os.Chmod(folder, mode)))
	t.Cleanup(func() { must(t, launch.Remove(folder)) })
	return folder
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t testing.TB, adjust ...func(*node)) *node {
	t.Helper()
	n := &node{TB: t, work: openFolder(t, 0o777)}
	// The path is too long for a socket's.
	n.config = Config{Name: "n1", DataDir: filepath.Join(openFolder(t, 0o711), strings.Repeat("d", 110)), Logger: slog.New(slog.DiscardHandler)}
	n.found = discover(t)
	for _, change := range adjust {
		change(n)
	}
	n.open()
	t.Cleanup(n.cleanUp)
	n.renew(structs.Hour)
	return n
}

func (n *node) open() {
	n.Helper()
	var err error
	n.Machine, err = open(context.Background(), n.config, n.found)
	must(n, err)
	n.runs, n.samples = map[agent.Key]agent.Run{}, map[agent.Key]structs.Usage{}
	n.takeNews()
}

// cleanUp also checks that an idle keeper goes, and takes its cgroups along.
func (n *node) cleanUp() {
	must(n, n.Close())
	if n.config.Ephemeral {
		return
	}
	n.open()
	for key := range n.runs {
		n.kill(key)
	}
	layout := n.layout()
	must(n, n.Close())
	n.gone(layout.Keeper)
	checkRemoved(n.TB, layout)
	if complaints, _ := os.ReadFile(n.path("keeper/log")); len(complaints) > 0 {
		n.Errorf("the keeper said:\n%s", complaints)
	}
}

func checkRemoved(t testing.TB, layout isolate.Layout) {
	t.Helper()
	for _, parent := range layout.Parents {
		if _, err := os.Stat(parent); err == nil {
			t.Errorf("%s was left behind", parent)
		}
	}
}

func (n *node) layout() isolate.Layout { return readLayout(n.TB, n.config.DataDir) }

func (n *node) renew(length structs.Duration) { n.Do(agent.Orders{Lease: n.Uptime().Add(length)}) }

func (n *node) enforces(c isolate.Controller) bool {
	return !slices.ContainsFunc(n.Profile().Unenforced, func(u structs.Unenforced) bool { return u.What == string(c) })
}

func (n *node) need(c isolate.Controller) {
	n.Helper()
	if !n.enforces(c) {
		testenv.Missing(n, "it needs the cgroup controller "+string(c))
	}
}

// launch describes a run of a shell string, on a share of the pool.
func (n *node) launch(script string, adjust ...func(*agent.Launch)) agent.Launch {
	n.lastID++
	l := agent.Launch{Epoch: 7}
	l.Job = wire.Job{ID: 3, Account: launch.Self(), Spec: &structs.JobSpec{
		SubmitDir: n.work, Tasks: []structs.TaskSpec{{Command: structs.Command{Shell: script}}},
	}}
	l.ID, l.Attempt, l.Count = n.lastID, 1, 1
	l.Grant = structs.Grant{Share: 100, Memory: []structs.NUMAMemory{{NUMA: n.Profile().Hardware.NUMA[0].ID, Bytes: 256 * structs.MiB}}}
	for _, change := range adjust {
		change(&l)
	}
	must(n, l.Job.Spec.Normalize())
	return l
}

func command(args ...string) func(*agent.Launch) {
	return func(l *agent.Launch) { l.TaskSpec().Command = structs.Command{Args: args} }
}

func (n *node) start(script string, adjust ...func(*agent.Launch)) agent.Key {
	l := n.launch(script, adjust...)
	n.Do(agent.Orders{Start: []agent.Launch{l}})
	return l.Key()
}

func (n *node) takeNews() {
	n.Helper()
	news, err := n.News()
	must(n, err)
	for _, run := range news.Runs {
		n.runs[run.Key] = run
	}
	for _, sample := range news.Samples {
		n.samples[sample.Key] = sample.Usage
	}
}

// await takes news, only when woken, until a condition holds.
func (n *node) await(what string, holds func() bool) {
	n.Helper()
	for deadline := time.After(90 * time.Second); !holds(); n.takeNews() {
		select {
		case <-n.Wake():
		case <-deadline:
			n.Fatalf("no news that %s; the runs are %+v", what, n.runs)
		}
	}
}

func (n *node) end(key agent.Key) *agent.End {
	n.Helper()
	n.await("it ended", func() bool { return n.runs[key].End != nil })
	return n.runs[key].End
}

const noCode = -1

func (n *node) wantEnd(key agent.Key, reason structs.Reason, code int, phrases ...string) *agent.End {
	n.Helper()
	end, got := n.end(key), noCode
	if end.ExitCode != nil {
		got = *end.ExitCode
	}
	if end.Reason != reason || got != code {
		n.Fatalf("it ended as %v with code %d (%s), want %v with %d; its log: %q", end.Reason, got, end.Message, reason, code, n.log(key, false))
	}
	for _, phrase := range phrases {
		if !strings.Contains(end.Message, phrase) {
			n.Errorf("the message %q lacks %q", end.Message, phrase)
		}
	}
	return end
}

// output runs a script that must succeed, and returns what it printed.
func (n *node) output(script string, adjust ...func(*agent.Launch)) string {
	n.Helper()
	key := n.start(script, adjust...)
	n.wantEnd(key, structs.ReasonExit, 0)
	return strings.TrimSpace(n.log(key, false)[view.LogStdout])
}

func (n *node) log(key agent.Key, follow bool) map[view.LogStream]string {
	n.Helper()
	stream, err := n.OpenLog(n.Context(), wire.LogRequest{Epoch: key.Epoch, Alloc: key.Alloc, Follow: follow})
	must(n, err)
	return readLog(n.TB, stream)
}

func readLog(t testing.TB, stream io.ReadCloser) map[view.LogStream]string {
	t.Helper()
	defer stream.Close()
	text := map[view.LogStream]string{}
	for chunk := (view.LogChunk{}); ; text[chunk.Stream] += string(chunk.Data) {
		if must(t, chunk.Read(stream)); chunk.Stream == view.LogEnd {
			return text
		}
	}
}

// pids waits for a run to start and to print a line, of process ids.
func (n *node) pids(key agent.Key) []int {
	n.Helper()
	n.await("it started", func() bool { return n.runs[key].Started != 0 || n.runs[key].End != nil })
	var line string
	testenv.Eventually(n, "the task prints a line", func() bool {
		line = n.log(key, false)[view.LogStdout]
		return strings.Contains(line, "\n")
	})
	line, _, _ = strings.Cut(line, "\n")
	var pids []int
	for word := range strings.FieldsSeq(line) {
		pid, err := strconv.Atoi(word)
		must(n, err)
		pids = append(pids, pid)
	}
	return pids
}

// status returns one line of a process's status, or nothing if it is gone.
func status(pid int, key string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+key+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func alive(pid int) bool {
	state := status(pid, "State")
	return state != "" && (state[0] != 'Z' || status(pid, "Threads") != "1")
}

func (n *node) gone(pids ...int) {
	n.Helper()
	testenv.Eventually(n, fmt.Sprint("processes ", pids, " are gone"), func() bool { return !slices.ContainsFunc(pids, alive) })
}

// wantGone is for processes that must be gone already.
func (n *node) wantGone(pids ...int) {
	n.Helper()
	if slices.ContainsFunc(pids, alive) {
		n.Errorf("some of the processes %v are left", pids)
	}
}

func (n *node) touch(name string) { must(n, os.WriteFile(filepath.Join(n.work, name), nil, 0o644)) }

func (n *node) has(name string) bool {
	_, err := os.Stat(filepath.Join(n.work, name))
	return err == nil
}

// until is shell text that waits for [node.touch].
func until(name string) string { return "while [ ! -e " + name + " ]; do sleep 0.02; done; " }
