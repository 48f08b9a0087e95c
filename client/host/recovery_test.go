package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

func TestRestartAdoptsTheLiveAndKeepsTheFinished(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	launches := []agent.Launch{
		n.launch(`echo x >>before; exit 4`),
		n.launch(`echo $$; echo x >>during; ` + until("one") + `exit 5`),
		n.launch(`echo $$; echo x >>after; ` + until("two") + `echo more; exit 6`),
	}
	before, during, after := launches[0].Key(), launches[1].Key(), launches[2].Key()
	n.Do(agent.Orders{Start: launches})
	n.end(before)
	pid := n.pids(during)
	n.pids(after)
	started := n.runs[after].Started

	must(t, n.Close())
	n.touch("one")
	n.gone(pid...)
	n.open()
	if run := n.runs[after]; len(n.runs) != 3 || run.Started != started || run.End != nil {
		t.Fatalf("the first news has %+v", n.runs)
	}
	n.Do(agent.Orders{Start: launches})
	n.touch("two")
	n.wantEnd(before, structs.ReasonExit, 4)
	n.wantEnd(during, structs.ReasonExit, 5)
	n.wantEnd(after, structs.ReasonExit, 6)
	if got := n.output("cat before during after"); got != "x\nx\nx" {
		t.Errorf("some task ran twice: %q", got)
	}

	n.Do(agent.Orders{Forget: []agent.Key{before, after}})
	n.output("true")
	must(t, n.Close())
	n.open()
	if _, kept := n.runs[after]; kept || n.runs[during].End == nil {
		t.Errorf("after two were forgotten, the first news has %+v", n.runs)
	}
	if log := n.log(after, true)[view.LogStdout]; !strings.HasSuffix(log, "more\n") {
		t.Errorf("a forgotten run's log is %q", log)
	}
}

// edit changes the store of a closed machine, as a crash or a reboot would.
func (n *node) edit(change func(map[agent.Key]*record)) {
	s, err := openStore(n.path("runs.db"), false)
	must(n, err)
	records, err := s.load()
	must(n, err)
	change(records)
	all := map[agent.Key]struct{}{}
	for key := range records {
		all[key] = struct{}{}
	}
	must(n, s.save(all, records))
	must(n, s.close())
}

func TestRebootLosesTheLiveAndKeepsTheFinished(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	finished, live := n.start(`echo $$; `+until("go")+`exit 4`), n.start(`echo $$; sleep 600`)
	n.pids(finished)
	pids, keeper := n.pids(live), n.layout().Keeper
	must(t, n.Close())
	will := func() string {
		data, _ := os.ReadFile(n.path("keeper/will"))
		return string(data)
	}
	testenv.Eventually(t, "the keeper notices that it is alone", func() bool { return will() != "" })
	empty := will()
	n.touch("go")
	testenv.Eventually(t, "the keeper saves the end", func() bool { return will() != empty })

	must(t, unix.Kill(keeper, unix.SIGKILL))
	n.gone(keeper)
	n.edit(func(records map[agent.Key]*record) {
		for _, r := range records {
			r.Boot = "an earlier boot"
		}
	})
	n.open()
	if end := n.wantEnd(finished, structs.ReasonExit, 4); end.Uptime != 0 {
		t.Errorf("an end from before the reboot has the uptime %d", end.Uptime)
	}
	n.wantEnd(live, structs.ReasonNodeLost, noCode, "rebooted")
	n.wantGone(pids...)
}

func TestAStartThatWasRecordedButNeverMadeCanBeMadeAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.output("true")
	l := n.launch("exit 4")
	must(t, n.Close())
	n.edit(func(records map[agent.Key]*record) {
		earlier := records[agent.Key{Epoch: l.Epoch, Alloc: 1}]
		records[l.Key()] = &record{Run: agent.Run{Key: l.Key()}, Boot: earlier.Boot, Lineage: earlier.Lineage}
	})
	n.open()
	if run, known := n.runs[l.Key()]; known {
		t.Fatalf("the first news has %+v", run)
	}
	n.Do(agent.Orders{Lease: n.Uptime().Add(structs.Hour), Start: []agent.Launch{l}})
	n.wantEnd(l.Key(), structs.ReasonExit, 4)
}

// ticker is a task that adds a line to a file, for as long as it is let run.
const ticker = `echo $$; while :; do echo >>ticks; sleep 0.01; done`

// paused asks the kernel.
func paused(layout isolate.Layout, key agent.Key, pid int) bool {
	if !layout.Enforces(isolate.Freezer) {
		// A shell that is waiting for its vfork child does not show as stopped.
		return strings.HasPrefix(status(pid, "State"), "T") || status(pid, "ShdPnd") == "0000000000040000"
	}
	group := filepath.Join(layout.Parents[isolate.Freezer], fmt.Sprintf("%x-%d", key.Epoch, key.Alloc))
	v1, _ := os.ReadFile(filepath.Join(group, "freezer.state"))
	v2, _ := os.ReadFile(filepath.Join(group, "cgroup.events"))
	return string(v1) == "FROZEN\n" || strings.Contains(string(v2), "frozen 1")
}

func (n *node) awaitPause(key agent.Key, pid int) (ticks int64) {
	n.Helper()
	layout := n.layout()
	testenv.Eventually(n, "the task is paused", func() bool { return paused(layout, key, pid) })
	return n.ticks()
}

func (n *node) ticks() int64 {
	info, err := os.Stat(filepath.Join(n.work, "ticks"))
	if err != nil {
		return 0
	}
	return info.Size()
}

func TestTheKeeperFreezesAtTheEndOfTheLeaseWithNoAgent(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(ticker)
	pid := n.pids(key)[0]
	n.renew(300 * structs.Millisecond)
	n.Do(agent.Orders{Start: []agent.Launch{n.launch("", command("no-such-program"))}})
	n.end(agent.Key{Epoch: key.Epoch, Alloc: n.lastID}) // so the lease has been passed on
	must(t, n.Close())
	ticks := n.awaitPause(key, pid)

	n.open()
	waiting := n.start("touch started")
	if !n.runs[key].Frozen || n.ticks() != ticks || n.has("started") {
		t.Fatalf("without a lease, the run is %+v", n.runs[key])
	}
	n.renew(structs.Hour)
	n.await("it thawed", func() bool { return !n.runs[key].Frozen })
	if run := n.runs[key]; run.FrozenFor <= 0 || run.Thawed < run.Began.Add(run.FrozenFor) {
		t.Errorf("after the thaw, the run is %+v", run)
	}
	testenv.Eventually(t, "it runs on", func() bool { return n.ticks() > ticks })
	n.wantEnd(waiting, structs.ReasonExit, 0)
}

func TestTheAgentFreezesPastAStuckKeeper(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(ticker)
	pid, keeper := n.pids(key)[0], n.layout().Keeper
	must(t, unix.Kill(keeper, unix.SIGSTOP))
	n.Do(agent.Orders{Freeze: true})
	n.await("it froze", func() bool { return n.runs[key].Frozen })
	ticks := n.awaitPause(key, pid)
	must(t, unix.Kill(keeper, unix.SIGCONT))

	n.Do(agent.Orders{Kill: []agent.Stop{{Key: key, Reason: structs.ReasonNodeLost}}, Lease: n.Uptime().Add(structs.Hour)})
	n.wantEnd(key, structs.ReasonNodeLost, 137)
	if n.ticks() != ticks {
		t.Error("a superseded run went on after its freeze")
	}
}

func TestADeadKeepersTasksAreKilledAndLost(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(`setsid sleep 600 & echo $$ $!; wait`)
	pids, layout := n.pids(key), n.layout()
	n.Do(agent.Orders{Freeze: true})
	n.awaitPause(key, pids[0])
	must(t, unix.Kill(layout.Keeper, unix.SIGKILL))

	n.wantEnd(key, structs.ReasonNodeLost, noCode, "keeper died")
	n.wantGone(pids...)
	checkRemoved(t, layout)
	n.log(key, true)
	n.renew(structs.Hour)
	n.output("true")
}

func TestAShutdownIsNotBlamedOnTheTask(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(`echo $$; exec sleep 600`)
	n.pids(key)
	must(t, unix.Kill(n.layout().Keeper, unix.SIGTERM))
	n.wantEnd(key, structs.ReasonNodeLost, 143, "shuts down")
}

func TestAShutdownThatReachesATaskFirstIsNotItsFault(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(`echo $$; exec sleep 600`)
	task, keeper := n.pids(key)[0], n.layout().Keeper
	must(t, unix.Kill(keeper, unix.SIGSTOP))
	must(t, unix.Kill(task, unix.SIGTERM))
	testenv.Eventually(t, "the task dies", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", task))
		return err != nil || strings.Contains(string(status), "zombie")
	})
	must(t, unix.Kill(keeper, unix.SIGTERM))
	must(t, unix.Kill(keeper, unix.SIGCONT))
	n.wantEnd(key, structs.ReasonNodeLost, 143, "shuts down")
}

func TestAnEphemeralMachineLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, func(n *node) { n.config.Ephemeral = true })
	pids, layout := n.pids(n.start(`setsid sleep 600 & echo $$ $!; wait`)), n.layout()
	must(t, n.Close())
	n.wantGone(pids...)
	n.gone(layout.Keeper)
	checkRemoved(t, layout)

	doomed := exec.CommandContext(t.Context(), self(t), "agent", n.work)
	must(t, doomed.Start())
	testenv.Eventually(t, "the other agent's task starts", func() bool { return n.has("pids") })
	text, err := os.ReadFile(filepath.Join(n.work, "pids"))
	must(t, err)
	_, err = fmt.Sscan(string(text), &pids[0], &pids[1])
	must(t, err)
	layout = readLayout(t, n.work)
	must(t, doomed.Process.Kill())
	_ = doomed.Wait() // it reports the kill
	n.gone(append(pids, layout.Keeper)...)
	checkRemoved(t, layout)
}

func TestADataDirectoryHasOneClientAndAVersion(t *testing.T) {
	t.Parallel()
	n := newNode(t, func(n *node) { n.config.Ephemeral = true })
	if _, err := open(t.Context(), n.config, n.found); err == nil || !strings.Contains(err.Error(), "another client") {
		t.Errorf("a second client got %v", err)
	}
	must(t, n.Close())
	db, err := bbolt.Open(n.path("runs.db"), 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte{200}) }))
	must(t, db.Close())
	if _, err := open(t.Context(), n.config, n.found); err == nil || !strings.Contains(err.Error(), "format version 200") {
		t.Errorf("a store from the future got %v", err)
	}
}
