package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

const uploadedJob = `
job "uploaded" {
  upload = "project"
  task "main" {
    command = "cat note; mkdir out; echo made >out/result; ln -s /nowhere out/link; echo warned >&2; echo changed >note"
    workdir = "src"
    stdout  = "${MUSTER_TASK}.log"
    stderr  = "${MUSTER_TASK}.log"
    cpus    = 0.05
    memory  = "64MiB"
  }
}`

func TestAnUploadOutlivesItsLeaderAndResultsComeBack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, err := c.Leader(bounded(t))
	check(t, err)
	u := c.admin(t)
	check(t, os.MkdirAll(u.path("project/src"), 0o755))
	u.write("project/src/note", "frozen\n")
	job := u.through(c, leader).submitFile(uploadedJob)
	u.write("project/src/note", "edited\n")
	leader.Kill()
	c.addNode(t, "n1")

	u.expect(0, "wait", job)
	expectText(t, "the log", u.muster("logs", job), "frozen")
	expectText(t, "the notices", u.expect(0, "cp", job+":out", ".").stderr, `not copied: the link "link" leads out`)
	u.muster("cp", job+":main.log", "both")
	expectText(t, "the copies", strings.Join(append(u.words("out/result"), u.words("both")...), " "), "made", "frozen", "warned")
	for path, want := range map[string]string{"absent": "no such file", "out/link": "escapes", "../x": "outside the task's folder"} {
		expectText(t, "the refusal", u.expect(exitMuster, "cp", job+":"+path, ".").stderr, want)
	}

	job = u.submitFile(strings.Replace(uploadedJob, "${MUSTER_TASK}.log", "absent/log", 1))
	u.pipe("", "wait", job)
	expectText(t, "the status", u.muster("status", job), "start_failed", "cannot write stdout", "no such file")

	check(t, os.Truncate(u.path("project/src/note"), 3<<30))
	expectText(t, "the refusal", u.expect(exitMuster, "run", "job.hcl").stderr, `at most 2GiB; the largest are "src" (3GiB)`)
}

func TestTheTailOfALogOutlivesItsNodeAndTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--node-lease", lease.String())
	client := c.addNode(t, "n1")
	u := c.admin(t)
	lost := u.submit("--", "sh", "-c", "echo earlier; echo last words; sleep 600")
	failed := u.submit("--", "sh", "-c", "echo went wrong; exit 3")
	testenv.Eventually(t, "every server has both tails", func() bool {
		tails, _ := filepath.Glob(filepath.Join(c.DataDir("*"), "uploads", "tails", "*"))
		return len(tails) == 2*len(c.Servers)
	})
	u.expect(3, "wait", failed)
	leader, err := c.Leader(bounded(t))
	check(t, err)
	client.Kill()
	leader.Kill()

	expectText(t, "the log of the failed job", u.muster("logs", failed), "went wrong")
	u.awaitNode("n1", view.NodeDown)
	log := u.expect(0, "logs", lost, "--tail", "1")
	expectText(t, "the notice", log.stderr, "node n1 cannot be reached")
	if log.stdout != "last words\n" {
		t.Errorf("the last line of the lost attempt: %v", log)
	}
}

func TestALocalUploadIsSearchedAndKept(t *testing.T) {
	t.Parallel()
	u := newUser(t, "none.json")
	old := u.path(".state/muster/copies/old")
	for _, folder := range []string{u.path("project/src"), u.path("project/ignored"), old} {
		check(t, os.MkdirAll(folder, 0o755))
	}
	check(t, os.Chtimes(old, time.Time{}, time.Now().AddDate(0, 0, -8)))
	u.write("project/.gitignore", "ignored\n")
	u.write("job.hcl", `job "kept" {
	  upload = "project"
	  task "main" { command = "echo $PYTHONPATH >${MUSTER_UPLOAD}/result" }
	}`)
	run := u.command(small("--local", "job.hcl")...)
	run.Env = append(run.Env, "XDG_STATE_HOME="+u.path(".state"), "PYTHONPATH="+u.path("project/src")+":"+u.path("project/ignored"))
	output, err := run.CombinedOutput()
	_, kept, found := strings.Cut(strings.TrimSpace(string(output)), "is kept for 7 days in ")
	if err != nil || !found {
		t.Fatalf("%v: %s", err, output)
	}
	if result, err := os.ReadFile(kept + "/result"); string(result) != kept+"/src:"+u.path("project/ignored")+"\n" {
		t.Errorf("its PYTHONPATH was %q, %v", result, err)
	}
	if _, err := os.Stat(old); err == nil {
		t.Error("a copy outlasted its days")
	}
}

func TestOutputIsCopiedFromTheMainTaskThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, "--storage", t.TempDir())
	first, u := c.addNode(t, "n1"), c.admin(t)
	job := u.submitFile(`job "pair" {
	  task "board" {
	    command = "sleep 600"
	    helper  = true
	    cpus    = 0.05
	    memory  = "64MiB"
	  }
	  task "train" {
	    command = "echo weights >$MUSTER_OUTPUT/model"
	    indexes = "3"
	    cpus    = 0.05
	    memory  = "64MiB"
	  }
	}`)
	u.expect(0, "wait", job)
	expectText(t, "the refusal", u.expect(exitMuster, "cp", job+":absent", ".").stderr, "train.3 of job")
	first.Kill()
	c.addNode(t, "n2")
	u.muster("cp", job+":MUSTER_OUTPUT/model", ".")
	expectText(t, "the copy", u.words("model")[0], "weights")
}
