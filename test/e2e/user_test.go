package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// exitMuster is the exit code of Muster's own failures.
const exitMuster = 125

// A user types commands in a folder of their own. Their tasks start there too, so
// a test and its tasks talk through its files.
type user struct {
	t      *testing.T
	dir    string
	config string
}

func newUser(t *testing.T, config string) *user { return &user{t: t, dir: t.TempDir(), config: config} }

// outcome is what a command left on the terminal.
type outcome struct {
	stdout, stderr string
	code           int
}

func (o outcome) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %s\nstderr: %s", o.code, o.stdout, o.stderr)
}

func (u *user) pipe(stdin string, args ...string) outcome {
	u.t.Helper()
	path := binary(u.t)
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(bounded(u.t), path, args...)
	cmd.Dir, cmd.Env = u.dir, append(os.Environ(), sdk.ConfigVariable+"="+u.config, "XDG_STATE_HOME="+filepath.Join(u.dir, ".state"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	o := outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if o.code < 0 {
		u.t.Fatalf("muster %q: %v: %v", args, err, o)
	}
	return o
}

// expect runs a command that must end with this exit code.
func (u *user) expect(code int, args ...string) outcome {
	u.t.Helper()
	o := u.pipe("", args...)
	if o.code != code {
		u.t.Fatalf("muster %q should exit with %d: %v", args, code, o)
	}
	return o
}

// muster runs a command that must succeed, and returns its output.
func (u *user) muster(args ...string) string {
	u.t.Helper()
	return strings.TrimSpace(u.expect(0, args...).stdout)
}

// read runs a command with --json.
func read[T any](u *user, args ...string) (value T) {
	u.t.Helper()
	check(u.t, json.Unmarshal([]byte(u.muster(append(args, "--json")...)), &value))
	return value
}

// small is `muster run` for a task that leaves room for the other tests' tasks.
func small(args ...string) []string {
	return append([]string{"run", "--cpus", "0.05", "--memory", "64MiB"}, args...)
}

// submit starts a small job, and returns its id.
func (u *user) submit(args ...string) string {
	u.t.Helper()
	return u.muster(small(append([]string{"--detach"}, args...)...)...)
}

// submitFile starts the job in a job file's text, and returns its id.
func (u *user) submitFile(text string) string {
	u.t.Helper()
	u.write("job.hcl", text)
	return u.muster("run", "--detach", "job.hcl")
}

type status struct {
	view.Job
	Allocations []view.Allocation `json:"allocations"`
}

func (u *user) status(job string) status {
	u.t.Helper()
	return read[status](u, "status", job)
}

// awaitRunning returns a job's running allocations once there are this many.
func (u *user) awaitRunning(job string, count int) (running []view.Allocation) {
	u.t.Helper()
	testenv.Eventually(u.t, fmt.Sprintf("job %s has %d tasks running", job, count), func() bool {
		s := u.status(job)
		if s.State.Final() {
			u.t.Fatalf("job %s has ended: %q %s", job, s.story(), s.Message)
		}
		running = nil
		for _, allocation := range s.Allocations {
			if allocation.State == structs.AllocRunning {
				running = append(running, allocation)
			}
		}
		return len(running) == count
	})
	return running
}

// story has a line for the job, and one for each allocation: "main.0#1 failed exit 3".
func (s status) story() []string {
	line := func(what string, state fmt.Stringer, reason structs.Reason, code *int) string {
		words := strings.Fields(fmt.Sprint(what, " ", state, " ", reason))
		if code != nil && reason == structs.ReasonExit {
			words = append(words, strconv.Itoa(*code))
		}
		return strings.Join(words, " ")
	}
	lines := []string{"job " + s.State.String()}
	for _, a := range s.Allocations {
		lines = append(lines, line(fmt.Sprintf("%s.%d#%d", a.Task, a.Index, a.Attempt), a.State, a.Reason, a.ExitCode))
	}
	return lines
}

// expectStory compares a job's state with its [status.story].
func (u *user) expectStory(job string, want ...string) status {
	u.t.Helper()
	s := u.status(job)
	if diff := cmp.Diff(want, s.story()); diff != "" {
		u.t.Fatalf("job %s (%s) -want +got:\n%s", job, s.Message, diff)
	}
	return s
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

func (u *user) write(name, text string) {
	u.t.Helper()
	check(u.t, os.WriteFile(u.path(name), []byte(text), 0o644))
}

func (u *user) remove(name string) {
	u.t.Helper()
	check(u.t, os.Remove(u.path(name)))
}

// words returns those in a file that tasks write, and none if there is no file yet.
func (u *user) words(name string) []string {
	u.t.Helper()
	text, err := os.ReadFile(u.path(name))
	if !os.IsNotExist(err) {
		check(u.t, err)
	}
	return strings.Fields(string(text))
}

// awaitPID waits for a task to write a process id to a file.
func (u *user) awaitPID(name string) int {
	u.t.Helper()
	testenv.Eventually(u.t, "a task has written "+name, func() bool { return len(u.words(name)) > 0 })
	pid, err := strconv.Atoi(u.words(name)[0])
	check(u.t, err)
	return pid
}

// alive reports whether a process could ever run again.
func alive(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && stat.State != "Z"
}

func expectText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}
