package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/test/testenv"
)

// TestSessions runs, on one shared node, each way into a running job.
func TestSessions(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.addNode(t, "n1", "--ports", "23000-23999")
	for name, story := range map[string]func(*user){
		"pipes":             execWithPipes,
		"terminal":          execAtATerminal,
		"caller goes away":  execLosesItsCaller,
		"task ends":         execEndsWithItsTask,
		"nothing to get in": execRefusals,
		"shell left":        shellEndsWhenLeft,
		"shell abandoned":   shellLosesItsUser,
		"shell waits":       shellWaits,
		"idle":              idleTimeout,
		"credential":        taskCredential,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(c.admin(t))
		})
	}
}

// holding starts a job that succeeds once the file "hold" is removed.
func (u *user) holding(flags ...string) string {
	u.write("hold", "")
	job := u.submit(append(flags, "--", "sh", "-c", "echo $$ >main; while [ -e hold ]; do sleep 0.1; done")...)
	u.awaitPID("main")
	return job
}

func (u *user) release(job string) {
	u.t.Helper()
	u.remove("hold")
	u.muster("wait", job)
}

// background is a command that runs while its test goes on.
type background struct {
	*exec.Cmd
	t    *testing.T
	mu   sync.Mutex
	text strings.Builder
}

func (b *background) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *background) output() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *background) await(text string) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprintf("%q has printed %q", b.Args[1:], text), func() bool { return strings.Contains(b.output(), text) })
}

func (b *background) expect(code int) {
	b.t.Helper()
	if err := b.Wait(); b.ProcessState.ExitCode() != code {
		b.t.Fatalf("%q should exit with %d: %v\n%s", b.Args[1:], code, err, b.output())
	}
}

func (u *user) command(args ...string) *background {
	b := &background{Cmd: exec.CommandContext(bounded(u.t), binary(u.t), args...), t: u.t}
	b.Dir, b.Env = u.dir, append(os.Environ(), sdk.ConfigVariable+"="+u.config, "TERM=vt100", "SHELL=/bin/sh")
	u.t.Cleanup(func() {
		if u.t.Failed() {
			u.t.Logf("%q printed:\n%s", args, b.output())
		}
	})
	return b
}

func (u *user) start(stdin io.Reader, args ...string) *background {
	b := u.command(args...)
	b.Stdin, b.Stdout, b.Stderr = stdin, b, b
	check(u.t, b.Start())
	return b
}

// atTerminal starts a command at a terminal of 30 by 100, and returns its keyboard too.
func (u *user) atTerminal(args ...string) (*background, *os.File) {
	b := u.command(args...)
	keyboard, err := pty.StartWithSize(b.Cmd, &pty.Winsize{Rows: 30, Cols: 100})
	check(u.t, err)
	u.t.Cleanup(func() { keyboard.Close() })
	go io.Copy(b, keyboard) //nolint:errcheck // it ends in an error when the command does
	return b, keyboard
}

func typeIn(t *testing.T, keyboard io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(keyboard, text)
	check(t, err)
}

func execWithPipes(u *user) {
	job := u.holding("--env", "COLOUR=green")
	input := strings.Repeat("a line \x00\xff\r\n", 200_000)
	if o := u.pipe(input, "exec", job, "--", "sh", "-c", "cat; echo remark >/dev/stderr; exit 7"); o != (outcome{input, "remark\n", 7}) {
		u.t.Errorf("got %d of %d bytes, stderr %q and code %d", len(o.stdout), len(input), o.stderr, o.code)
	}
	u.muster("exec", job, "--", "sh", "-c", `
		set -e; [ "$COLOUR $MUSTER_JOB_ID" = "green $0" ]; [ ! -t 0 ]
		about() { cat /proc/$1/cgroup; grep -E '^(Uid|Gid|Groups|Cap|Cpus_allowed)' /proc/$1/status; }
		[ "$(about $$)" = "$(about $(cat main))" ]`, job)
	expectText(u.t, "stderr", u.expect(127, "exec", job, "--", "no-such-program").stderr, "no-such-program")
	u.expect(137, "exec", job, "--", "sh", "-c", "kill -9 $$")

	// What a command leaves running holds neither it nor the job up.
	u.muster("exec", job, "--", "sh", "-c", "sleep 300 & echo $! >left")
	left := u.awaitPID("left")
	if !alive(left) {
		u.t.Error("a background process ended with the command that started it")
	}
	if u.release(job); alive(left) {
		u.t.Error("a background process outlived its task")
	}
}

func execAtATerminal(u *user) {
	job := u.holding()
	shell, keyboard := u.atTerminal("exec", job, "--", "sh", "-c", `
		trap 'stty size' WINCH; trap 'echo interrupted; read word; echo "got $word"; exit 3' INT
		echo "$TERM $(stty size </dev/tty)"; while :; do sleep 0.1; done`)
	cooked := func() bool {
		settings, err := unix.IoctlGetTermios(int(keyboard.Fd()), unix.TCGETS)
		check(u.t, err)
		return settings.Lflag&unix.ICANON != 0
	}
	shell.await("vt100 30 100")
	testenv.Eventually(u.t, "the terminal is raw", func() bool { return !cooked() })
	check(u.t, pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	shell.await("40 120")
	typeIn(u.t, keyboard, "\x03")
	shell.await("interrupted")
	typeIn(u.t, keyboard, "this\r")
	shell.await("got this")
	if shell.expect(3); !cooked() {
		u.t.Error("the terminal was left raw")
	}

	shell, keyboard = u.atTerminal("exec", job, "--", "sleep", "300")
	testenv.Eventually(u.t, "the terminal is raw", func() bool { return !cooked() })
	check(u.t, shell.Process.Signal(syscall.SIGHUP))
	if shell.expect(exitMuster); !cooked() {
		u.t.Error("a signal left the terminal raw")
	}
	u.release(job)
}

// The command reads none of its endless input, so its caller's end is behind a full pipe.
func execLosesItsCaller(u *user) {
	job := u.holding()
	zeros, err := os.Open("/dev/zero")
	check(u.t, err)
	defer zeros.Close()
	caller := u.start(zeros, "exec", job, "--", "sh", "-c", "trap '' HUP TERM; sleep 300 & echo $! >child; wait")
	child := u.awaitPID("child")
	check(u.t, caller.Process.Kill())
	caller.expect(-1)
	testenv.Eventually(u.t, "the command's child is gone", func() bool { return !alive(child) })
	u.release(job)
}

func execEndsWithItsTask(u *user) {
	job := u.holding()
	caller := u.start(nil, "exec", job, "--", "sh", "-c", "echo in; sleep 300")
	caller.await("in")
	u.release(job)
	caller.expect(exitMuster)
	caller.await("the task ended")
	expectText(u.t, "the error", u.expect(exitMuster, "exec", job, "--", "true").stderr, "is not running", "succeeded")
}

func execRefusals(u *user) {
	job := u.submit("--gpus", "64", "--", "true")
	for want, args := range map[string][]string{
		"not running yet": {job, "--", "true"},
		"no index 3":      {job, "--index", "3", "--", "true"},
		`no task "other"`: {job, "--task", "other", "--", "true"},
		"then --":         {job, "true"},
	} {
		expectText(u.t, "the error", u.expect(exitMuster, append([]string{"exec"}, args...)...).stderr, want)
	}
	u.muster("stop", job)
}

func TestExecThroughAFollower(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "--allow-simulated")
	check(t, c.Simulate(bounded(t), "name,cpus,memory,gpus", []string{"pretend,1,1GiB,1"}))
	c.addNode(t, "n1", "--label", "real=yes")
	u := c.admin(t)
	u.write("hold", "")
	job := u.submitFile(`job "real" {
	  task "main" {
	    command = "while [ -e hold ]; do sleep 0.1; done"
	    cpus    = 0.05
	    require = { real = "yes" }
	  }
	}`)
	pretend := u.submit("--gpus", "1", "--", "forever")
	u.awaitRunning(job, 1)
	u.awaitRunning(pretend, 1)
	expectText(t, "the error", u.expect(exitMuster, "exec", pretend, "--", "true").stderr, "pretend", "simulated")

	leader, err := c.Leader(bounded(t))
	check(t, err)
	config := c.Admin
	for _, server := range c.Servers {
		if server != leader {
			config.Servers = []string{server.Address}
		}
	}
	u.config = u.path("follower.json")
	check(t, config.Save(u.config))
	if o := u.pipe("hello", "exec", job, "--", "tr", "a-z", "A-Z"); o != (outcome{stdout: "HELLO"}) {
		t.Error(o)
	}
	u.release(job)
}
