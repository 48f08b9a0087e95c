package e2e

import (
	"fmt"
	"testing"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// TestTasks runs, on one shared node, each way that a task can end.
func TestTasks(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.addNode(t, "n1")
	for name, story := range map[string]func(*user){
		"streams and exit code": streamsAndExitCode,
		"measured use":          measuredUse,
		"over its memory":       overItsMemory,
		"missing command":       missingCommand,
		"forks a daemon":        forksADaemon,
		"bad job file":          badJobFile,
		"time limit":            timeLimit,
		"retries":               retries,
		"stopped within grace":  stoppedWithinGrace,
		"killed after grace":    killedAfterGrace,
		"another user":          anotherUser,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(c.admin(t))
		})
	}
}

func streamsAndExitCode(u *user) {
	o := u.expect(3, small("--name", "streams", "--", "sh", "-c", "echo result; echo remark >&2; exit 3")...)
	if o.stdout != "result\n" {
		u.t.Errorf("stdout should be the task's alone: %v", o)
	}
	expectText(u.t, "stderr", o.stderr, "remark\n")
	u.expectStory("streams", "job failed", "main.0#1 failed exit 3")
}

func measuredUse(u *user) {
	u.muster(small("--name", "measured", "--memory", "512MiB", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1")...)
	usage := u.status("measured").Allocations[0].Usage
	if usage == nil || usage.CPUSeconds <= 0 || usage.MemoryPeakBytes < 250<<20 || usage.MemoryPeakBytes > 300<<20 {
		u.t.Errorf("the task filled 256MiB, and its measured use is %+v", usage)
	}
}

// The task keeps its memory, so a node that can only sample sees it too.
func overItsMemory(u *user) {
	o := u.expect(137, small("--name", "greedy", "--", "sh", "-c", "dd if=/dev/zero bs=256M count=1 | sleep 300")...)
	s := u.expectStory("greedy", "job failed", "main.0#1 failed out_of_memory")
	expectText(u.t, "the message", s.Message, "memory", "64MiB")
	expectText(u.t, "stderr", o.stderr, s.Message)
}

func missingCommand(u *user) {
	o := u.expect(127, small("--name", "missing", "--", "no-such-program")...)
	s := u.expectStory("missing", "job failed", "main.0#1 failed start_failed")
	expectText(u.t, "the message", s.Message, "no-such-program", "PATH")
	expectText(u.t, "stderr", o.stderr, s.Message)
}

// The daemon leaves the task's session, parent, environment and streams.
func forksADaemon(u *user) {
	u.write("hold", "")
	u.write("daemon.sh", `echo $$ >pid; while [ -e hold ]; do sleep 0.2; done`)
	u.muster(small("--", "sh", "-c", `
		(env -i setsid sh daemon.sh </dev/null >/dev/null 2>&1 &)
		until [ -s pid ]; do sleep 0.05; done`)...)
	if pid := u.awaitPID("pid"); alive(pid) {
		u.t.Errorf("the job has ended, and its daemon %d is still there", pid)
	}
}

func badJobFile(u *user) {
	for _, bad := range []struct{ line, cause string }{
		{`memory = 512`, "unit"},
		{`gups = 1`, "gups"},
		{`count = -1`, "count"},
		{`cpus = = 1`, "expression"},
	} {
		u.write("bad.hcl", fmt.Sprintf("job \"bad\" {\n  task \"main\" {\n    command = [\"true\"]\n    %s\n  }\n}\n", bad.line))
		expectText(u.t, "the error", u.expect(exitMuster, "run", "bad.hcl").stderr, "bad.hcl:4", bad.cause)
	}
	for _, job := range read[[]view.Job](u, "jobs") {
		if job.Name == "bad" {
			u.t.Errorf("a bad file was submitted as job %d", job.ID)
		}
	}
}

func timeLimit(u *user) {
	job := u.submit("--time-limit", "1s", "--", "sleep", "300")
	u.expect(124, "wait", job)
	u.expectStory(job, "job failed", "main.0#1 failed time_limit")
}

func retries(u *user) {
	const thirdTimeLucky = `echo attempt $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 3 ] || exit 7`
	enough := u.submit("--retries", "2", "--", "sh", "-c", thirdTimeLucky)
	tooFew := u.submit("--retries", "1", "--", "sh", "-c", thirdTimeLucky)
	u.muster("wait", enough)
	u.expectStory(enough, "job succeeded", "main.0#1 failed exit 7", "main.0#2 failed exit 7", "main.0#3 succeeded exit 0")
	expectText(u.t, "the log", u.muster("logs", enough, "--attempt", "2"), "attempt 2")
	u.expect(7, "wait", tooFew)
	u.expectStory(tooFew, "job failed", "main.0#1 failed exit 7", "main.0#2 failed exit 7")
}

// stop runs a task that answers SIGTERM with a shell command, and stops it.
func (u *user) stop(grace, onSignal string) (job string, pid int) {
	u.write("hold", "")
	u.write("task.sh", "trap '"+onSignal+"' TERM; echo $$ >pid; while [ -e hold ]; do sleep 0.1; done")
	job = u.submitFile(fmt.Sprintf(`
		job "stoppable" {
		  task "main" {
		    command = ["sh", "task.sh"]
		    cpus    = 0.05
		    grace   = %q
		  }
		}`, grace))
	pid = u.awaitPID("pid")
	u.muster("stop", job)
	return job, pid
}

func (u *user) awaitFinal(job string) {
	u.t.Helper()
	testenv.Eventually(u.t, "job "+job+" has ended", func() bool { return u.status(job).State.Final() })
}

func stoppedWithinGrace(u *user) {
	job, _ := u.stop("1h", `echo $$ >saving; while [ -e hold ]; do sleep 0.1; done; echo saved; exit 0`)
	u.awaitPID("saving")
	if s := u.status(job); s.State.Final() || !s.Stopping {
		u.t.Errorf("while its task saves, the job is %q", s.story())
	}
	u.remove("hold")
	u.awaitFinal(job)
	u.expectStory(job, "job cancelled", "main.0#1 cancelled cancelled")
	expectText(u.t, "the log", u.muster("logs", job), "saved")
}

func killedAfterGrace(u *user) {
	job, pid := u.stop("1s", "")
	u.awaitFinal(job)
	if alive(pid) {
		u.t.Errorf("the job has ended, and its process %d is still there", pid)
	}
	s := u.expectStory(job, "job cancelled", "main.0#1 cancelled cancelled")
	if code := s.Allocations[0].ExitCode; code == nil || *code != 137 {
		u.t.Errorf("the task should have ended by SIGKILL: %+v", s.Allocations[0])
	}
}
