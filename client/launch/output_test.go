package launch

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

func TestRanksMakeTheirOutputAtOnce(t *testing.T) {
	testenv.Root(t)
	alice := &account{Account: isolate.Account{UID: 4001, GID: 4001}, name: "alice"}
	for _, mode := range []uint32{0o755, 0o1777} {
		storage := t.TempDir()
		must(t, errors.Join(os.Chmod(filepath.Dir(storage), 0o711), unix.Chmod(storage, mode)))
		folder := filepath.Join(storage, "alice", "job-1")
		var ranks sync.WaitGroup
		failures := make([]error, 16)
		for i := range failures {
			ranks.Go(func() { failures[i] = makeOutput(folder, alice) })
		}
		ranks.Wait()
		must(t, errors.Join(failures...))
		for _, made := range []string{folder, filepath.Dir(folder)} {
			var stat unix.Stat_t
			if must(t, unix.Stat(made, &stat)); stat.Uid != alice.UID || stat.Mode&0o777 != 0o700 {
				t.Errorf("%s belongs to %d, with mode %o", made, stat.Uid, stat.Mode)
			}
		}

		must(t, errors.Join(os.Chown(filepath.Dir(folder), 4002, 4002), os.Chmod(filepath.Dir(folder), 0o777)))
		if err := makeOutput(folder, alice); err == nil || !strings.Contains(err.Error(), "another account") {
			t.Errorf("in a folder of someone else's: %v", err)
		}
	}
}

func TestUnmountedStorageFailsOnlyJobsThatNameIt(t *testing.T) {
	n := newNode(t)
	l := newLaunch(t, &structs.JobSpec{SubmitDir: "/", Tasks: []structs.TaskSpec{gangTask("main", 1, 0)}})
	l.Job.Output = filepath.Join(t.TempDir(), "unmounted", "alice", "job-7")
	process, env := describe(t, n, l)
	if expectVariables(t, env, "MUSTER_OUTPUT"); len(process.Notices) != 1 {
		t.Errorf("the notices are %q", process.Notices)
	}
	l.TaskSpec().Command.Args = []string{"ls", "${MUSTER_OUTPUT}"}
	_, err := n.Describe(l, false)
	if failure, ok := errors.AsType[*TaskError](err); !ok || !strings.Contains(failure.Message, "must be on every node") {
		t.Errorf("a job that names it gets %v", err)
	}
}

func TestGridAndVenv(t *testing.T) {
	n, submitted := newNode(t), t.TempDir()
	python := filepath.Join(submitted, ".venv", "bin", "python")
	must(t, errors.Join(os.MkdirAll(filepath.Dir(python), 0o755), os.WriteFile(python, nil, 0o755)))
	l := newLaunch(t, &structs.JobSpec{SubmitDir: submitted, Tasks: []structs.TaskSpec{{
		Command: structs.Command{Args: []string{"python", "--lr=${lr}", "${note}", "${other}"}}, Venv: ".venv",
		Grid: structs.Grid{"lr": {"0.1", "0.01"}, "note": {"a; b", "c"}},
	}}})
	process, env := describe(t, n, l)
	if p := process.Program; p.Path != python || !slices.Equal(p.Argv[1:], []string{"--lr=0.01", "a; b", "${other}"}) {
		t.Errorf("it runs %s as %q", p.Path, p.Argv)
	}
	expectVariables(t, env, "lr=0.01 VIRTUAL_ENV="+submitted+"/.venv")

	l.TaskSpec().Command = structs.Command{Shell: "echo ${note}"}
	if process, _ = describe(t, n, l); !slices.Contains(process.Program.Argv, "echo ${note}") {
		t.Errorf("a grid's value became part of a script: %q", process.Program.Argv)
	}
	l.TaskSpec().Venv = "absent"
	if _, err := n.Describe(l, false); err == nil || !strings.Contains(err.Error(), "cannot use the venv") {
		t.Errorf("with a venv that is not there: %v", err)
	}
}
