package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/test/rig"
	"github.com/muster/muster/test/testenv"
)

func smallShell(flags ...string) []string {
	return append([]string{"shell", "--cpus", "0.05", "--memory", "64MiB"}, flags...)
}

func shellEndsWhenLeft(u *user) {
	shell, keyboard := u.atTerminal(smallShell("--name", "left")...)
	typeIn(u.t, keyboard, "echo in $MUSTER_TASK\n")
	shell.await("in main")
	typeIn(u.t, keyboard, "exit 4\n")
	shell.expect(4)
	u.awaitFinal("left")
	u.expectStory("left", "job succeeded", "main.0#1 succeeded exit 0")
}

func shellLosesItsUser(u *user) {
	shell, keyboard := u.atTerminal(smallShell("--name", "abandoned")...)
	typeIn(u.t, keyboard, "nohup sleep 300 & echo $! >child\n")
	child := u.awaitPID("child")
	check(u.t, shell.Process.Kill())
	shell.expect(-1)
	if u.awaitFinal("abandoned"); alive(child) {
		u.t.Error("a process of the shell outlived its job")
	}
}

func shellWaits(u *user) {
	shell := u.start(nil, smallShell("--name", "waits", "--gpus", "64")...)
	shell.await("is waiting")
	check(u.t, shell.Process.Signal(os.Interrupt))
	shell.expect(130)
	u.expectStory("waits", "job cancelled")
}

func TestLocalShell(t *testing.T) {
	t.Parallel()
	u := newUser(t, "none.json")
	if o := u.pipe("echo job $MUSTER_JOB_ID; exit 5", smallShell("--local")...); o.code != 5 || o.stdout != "job 1\n" {
		t.Error(o)
	}
}

func idleTimeout(u *user) {
	job := u.submit("--idle-timeout", "1s", "--", "sleep", "300")
	u.awaitFinal(job)
	expectText(u.t, "the message", u.expectStory(job, "job failed", "main.0#1 failed idle").Message, "CPUs were idle", "1s")
}

func taskCredential(admin *user) {
	u := admin
	if os.Geteuid() == 0 { // an account that can reach neither this folder nor the program
		u = newUser(admin.t, admin.path("bob.json"))
		if o := u.pipe(admin.muster("user", "add", "bob", "--unix", "nobody"), "login"); o.code != 0 {
			u.t.Fatal(o)
		}
	}
	job := u.submit("--memory", "256MiB", "--name", "inside", "--", "sleep", "300")
	u.awaitRunning(job, 1)
	inside := func(code int, script string) outcome { return u.expect(code, "exec", job, "--", "sh", "-c", script) }
	expectText(u.t, "its status", inside(0, "muster status $MUSTER_JOB_ID").stdout, "inside", "running")
	expectText(u.t, "its account", inside(0, `muster exec $MUSTER_JOB_ID -- stat -c "%a %u" $MUSTER_CONFIG`).stdout, "600 "+inside(0, "id -u").stdout)
	expectText(u.t, "a submission", inside(exitMuster, "muster run -- true").stderr, "its own job")
	if u != admin {
		expectText(u.t, "the error", admin.expect(exitMuster, "exec", job, "--", "true").stderr, "only they may enter")
	}

	task := newUser(u.t, u.path("task.json"))
	u.write("task.json", inside(0, "cat $MUSTER_CONFIG").stdout)
	config, err := sdk.Load(task.config)
	check(u.t, err)
	if strings.Contains(task.muster("status", job, "--json")+task.muster("logs", job), config.Token) {
		u.t.Error("the job shows its task's token")
	}
	u.muster("stop", job)
	u.awaitFinal(job)
	expectText(u.t, "the error", task.expect(exitMuster, "status", job).stderr, "has ended")
}

// The test listens on the task's port in its place, which is all one to the node.
func TestForward(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	address, err := rig.FreeAddress(1)
	check(t, err)
	c.addNode(t, "n1", "--advertise", address.Addr().String(), "--ports", fmt.Sprintf("%d-%[1]d", address.Port()))
	u := c.admin(t)
	job := u.holding("--port", "web")
	expectText(t, "the error", u.expect(exitMuster, "forward", job, "0:1").stderr, "was not given", fmt.Sprint("web=", address.Port()))

	forward := u.start(nil, "forward", job, "web")
	listening := regexp.MustCompile(`(127\.0\.0\.1:\d+)\n`)
	testenv.Eventually(t, "forward has printed its address", func() bool { return listening.MatchString(forward.output()) })
	local := listening.FindStringSubmatch(forward.output())[1]
	_, _ = ask(local, "")
	forward.await("nothing listens")

	server, err := net.Listen("tcp", address.String())
	check(t, err)
	defer server.Close()
	const connections = 20
	go answerTogether(server, connections)
	var clients sync.WaitGroup
	for i := range connections {
		clients.Go(func() {
			question := strings.Repeat(fmt.Sprint(i), 300_000)
			if answer, err := ask(local, question); answer != question {
				t.Errorf("connection %d got %d of %d bytes: %v", i, len(answer), len(question), err)
			}
		})
	}
	clients.Wait()
	u.release(job)
	forward.expect(0)
}

func ask(address, question string) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, question); err != nil {
		return "", err
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

// answerTogether waits until so many connections are open, and then echoes each whole.
func answerTogether(server net.Listener, count int) {
	var conns []net.Conn
	for range count {
		if conn, err := server.Accept(); err == nil {
			conns = append(conns, conn)
		}
	}
	for _, conn := range conns {
		question, _ := io.ReadAll(conn)
		_, _ = conn.Write(question)
		conn.Close()
	}
}
