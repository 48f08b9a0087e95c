package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
	"github.com/muster/muster/test/testenv"
)

func TestRunReportsOutputAndExit(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	l := n.launch(`cat; echo out; echo err >/dev/stderr; printf last; exit 3`)
	early, err := n.OpenLog(t.Context(), wire.LogRequest{Epoch: l.Epoch, Alloc: l.ID, Follow: true})
	must(t, err)
	n.Do(agent.Orders{Start: []agent.Launch{l}})

	want := map[view.LogStream]string{view.LogStdout: "out\nlast", view.LogStderr: "err\n"}
	if diff := cmp.Diff(want, readLog(t, early)); diff != "" {
		t.Errorf("a follower that came before the start read:\n%s", diff)
	}
	end := n.wantEnd(l.Key(), structs.ReasonExit, 3)
	if run := n.runs[l.Key()]; run.Started == 0 || end.At < run.Started || end.Uptime < run.Began || end.Usage == nil {
		t.Errorf("the run is %+v, and its end %+v", run, end)
	}
	n.wantEnd(n.start(`kill -SEGV $$`), structs.ReasonExit, 139, "segmentation fault")
}

func TestManyRunsKeepTheirOwnOutput(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	var launches []agent.Launch
	for i := range 40 {
		launches = append(launches, n.launch(`echo $MUSTER_INDEX; exit $MUSTER_INDEX`, func(l *agent.Launch) { l.Index = i }))
	}
	n.Do(agent.Orders{Start: launches})
	for i, l := range launches {
		n.wantEnd(l.Key(), structs.ReasonExit, i)
		if got := n.pids(l.Key()); got[0] != i {
			t.Errorf("run %d printed %v", i, got)
		}
	}
	if got := n.output(`head -c 3000000 /dev/zero`); len(got) != 3000000 {
		t.Errorf("the log has %d bytes of 3000000", len(got))
	}
}

func TestStartFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for name, text := range map[string]string{"crlf": "#!/bin/sh\r\ntrue\r\n", "bare": "true\n"} {
		must(t, os.WriteFile(filepath.Join(n.work, name), []byte(text), 0o755))
	}
	n.touch("plain")
	path := func(l *agent.Launch) { l.Job.Spec.Env = map[string]string{"PATH": "/opt/bin:/bin"} }

	key := n.start("", command("no-such-program"), path)
	n.wantEnd(key, structs.ReasonStartFailed, 127, `"no-such-program"`, "/opt/bin:/bin")
	if log := n.log(key, true); n.runs[key].Started != 0 || len(log) != 0 {
		t.Errorf("a run that never started is %+v, with the log %q", n.runs[key], log)
	}
	n.wantEnd(n.start("", command("./plain")), structs.ReasonStartFailed, 126, "execute permission")
	n.wantEnd(n.start("", command("./crlf")), structs.ReasonStartFailed, 127, "carriage return")
	n.wantEnd(n.start("", command("./bare")), structs.ReasonStartFailed, 126, "#! line")
	n.wantEnd(n.start("true", func(l *agent.Launch) { l.TaskSpec().Workdir = "gone" }), structs.ReasonStartFailed, noCode, n.work+"/gone")
	n.wantEnd(n.start("true", func(l *agent.Launch) { l.Job.Account = "no-such-account" }), structs.ReasonStartFailed, noCode, "no-such-account")
}

func TestNodeFailuresAreNotTheTasks(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	scratch := n.path("tasks/scratch")
	must(t, os.Remove(scratch))
	must(t, os.WriteFile(scratch, nil, 0o600))
	n.wantEnd(n.start("true"), structs.ReasonNodeFault, noCode, "scratch")
	must(t, os.Remove(scratch))
}

func TestScratchGoesAndAPrivateFolderStays(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(`mkdir -p $MUSTER_SCRATCH/a/b && chmod 500 $MUSTER_SCRATCH/a && touch result && echo $MUSTER_SCRATCH $(pwd)`,
		func(l *agent.Launch) { l.Job.Spec.SubmitDir = "/only/on/the/laptop" })
	n.wantEnd(key, structs.ReasonExit, 0)
	log := n.log(key, true)
	scratch, private, _ := strings.Cut(strings.TrimSpace(log[view.LogStdout]), " ")
	if notice := log[view.LogNotice]; !strings.Contains(notice, "/only/on/the/laptop") || !strings.Contains(notice, private) {
		t.Errorf("the notice is %q", notice)
	}
	testenv.Eventually(t, "the scratch folder goes", func() bool {
		_, err := os.Stat(scratch)
		return os.IsNotExist(err)
	})
	_, err := os.Stat(filepath.Join(private, "result"))
	must(t, err)
}

func TestDaemonsEndWithTheirTask(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	bystander := n.pids(n.start(`(setsid env -i /bin/sh -c 'echo $$; exec sleep 600' &); sleep 600`))
	key := n.start(`(setsid env -i /bin/sh -c 'echo $$; exec sleep 600' &); ` + until("go"))
	daemon := n.pids(key)
	n.touch("go")
	n.wantEnd(key, structs.ReasonExit, 0)
	n.wantGone(daemon...)
	if !alive(bystander[0]) {
		t.Error("another task's daemon was killed too")
	}
}

func (n *node) stop(key agent.Key, reason structs.Reason) {
	n.Do(agent.Orders{Stop: []agent.Stop{{Key: key, Reason: reason, Message: "because " + reason.String()}}})
}

func grace(length structs.Duration) func(*agent.Launch) {
	return func(l *agent.Launch) { l.TaskSpec().Grace = &length }
}

func TestStopSignalsOnlyTheMainProcess(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	// The trainer checkpoints on the signal, and needs its data loader for that.
	must(t, os.WriteFile(filepath.Join(n.work, "train"), []byte(
		`sleep 600 & loader=$!; trap 'sleep 0.1; grep -q "^State:.S" /proc/$loader/status && exit 5; exit 6' USR1; echo $$; wait`), 0o644))
	for _, how := range []structs.Command{{Args: []string{"sh", "train"}}, {Shell: "sh train; exit $?"}, {Shell: "exec sh train"}} {
		key := n.start("", grace(structs.Hour), func(l *agent.Launch) { l.TaskSpec().Command, l.TaskSpec().Signal = how, "USR1" })
		n.pids(key)
		n.stop(key, structs.ReasonTimeLimit)
		n.stop(key, structs.ReasonCancelled)
		n.wantEnd(key, structs.ReasonTimeLimit, 5, "because time_limit")
	}
}

func TestStopReachesTheTrapOfAShellString(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(`trap 'exit 9' TERM; sleep 600 & echo $$; wait`, grace(structs.Hour))
	n.pids(key)
	n.stop(key, structs.ReasonCancelled)
	n.wantEnd(key, structs.ReasonCancelled, 9)
}

func TestStopKillsAfterTheGrace(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start(`trap '' TERM; sleep 600 & echo $$ $!; wait`, grace(100*structs.Millisecond))
	pids := n.pids(key)
	n.stop(key, structs.ReasonDrained)
	n.wantEnd(key, structs.ReasonDrained, 137)
	n.wantGone(pids...)
}

func TestSamplesMeasureLiveRuns(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start("", command(self(t), "hog", "64"))
	n.await("it uses its memory", func() bool { return n.samples[key].Memory >= 64*structs.MiB })
	n.kill(key)
	if usage := n.wantEnd(key, structs.ReasonCancelled, 137).Usage; usage.MemoryPeak < 64*structs.MiB || usage.MemoryPeak > 256*structs.MiB || usage.CPUTime <= 0 {
		t.Errorf("its final usage is %+v", usage)
	}
}
