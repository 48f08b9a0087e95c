package host

import (
	"io"
	"strings"
	"testing"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/session"
	"github.com/muster/muster/structs/wire"
	"github.com/muster/muster/test/testenv"
)

func (n *node) exec(key agent.Key, script string, stdout io.Writer) (int, error) {
	conn, err := n.OpenSession(n.Context(), wire.SessionRequest{Epoch: key.Epoch, Alloc: key.Alloc})
	if err != nil {
		return 0, err
	}
	streams := session.Streams{Stdin: strings.NewReader(""), Stdout: stdout, Stderr: io.Discard}
	return session.Exec(n.Context(), conn, session.Command{Argv: []string{"sh", "-c", script}}, streams)
}

func TestACommandIsPausedAndKilledWithItsTask(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	key := n.start("echo $$; exec sleep 600", func(l *agent.Launch) { l.TaskSpec().Env = map[string]string{"COLOUR": "green"} })
	main := n.pids(key)[0]

	// A client that has started since knows nothing of the task's environment.
	must(t, n.Close())
	n.open()
	n.renew(structs.Hour)
	var colour strings.Builder
	if code, err := n.exec(key, "printf $COLOUR", &colour); code != 0 || err != nil || colour.String() != "green" {
		t.Fatalf("got %q, code %d, %v", colour.String(), code, err)
	}

	ended := make(chan error, 1)
	go func() {
		_, err := n.exec(key, ticker, io.Discard)
		ended <- err
	}()
	testenv.Eventually(t, "the command runs", func() bool { return n.ticks() > 0 })
	n.Do(agent.Orders{Freeze: true})
	ticks := n.awaitPause(key, main)
	testenv.Eventually(t, "new commands are refused", func() bool {
		_, err := n.exec(key, "true", io.Discard)
		return err != nil && strings.Contains(err.Error(), "paused")
	})
	n.renew(structs.Hour)
	testenv.Eventually(t, "the command runs on", func() bool { return n.ticks() > ticks })

	n.kill(key)
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "the task ended") {
		t.Errorf("got %v", err)
	}
}
