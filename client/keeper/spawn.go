package keeper

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// systemdScope is the command that runs another in a delegated cgroup of its own,
// or nil where systemd does not run the machine. In a scope, the keeper and its
// tasks survive a restart of the agent's service, and systemd leaves their
// cgroups alone when it reloads.
func systemdScope() []string {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil
	}
	manager := "--system"
	if os.Geteuid() != 0 {
		manager = "--user"
	}
	return []string{
		"systemd-run", manager, "--scope", "--quiet", "--collect", "--no-ask-password",
		"--description=Muster tasks", "--property=Delegate=yes", "--property=TasksMax=infinity", "--",
	}
}

// spawn starts a keeper, through the command wrapper if there is one. The keeper
// inherits the lock, and a socket on which this agent is already waiting.
func (c Config) spawn(ctx context.Context, lock *os.File, wrapper []string) (*Conn, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(c.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	listener, err := c.listen()
	if err != nil {
		return nil, fmt.Errorf("making the keeper's socket in %s: %w", c.Folder, err)
	}
	socket, err := onSocket(c.Folder, socketFile, net.DialUnix)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}

	kind := lasting
	if c.Ephemeral {
		kind = ephemeral
	}
	argv := slices.Concat(wrapper, []string{program, "keeper", c.Folder, kind})
	keeper := exec.Command(argv[0], argv[1:]...) //nolint:noctx // it outlives this process
	keeper.Stderr, keeper.ExtraFiles = log, []*os.File{listener, lock}
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = keeper.Start()
	_ = listener.Close() // from here on, the keeper's death breaks the connection
	if err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("starting the keeper: %w", err)
	}
	conn, err := c.greeted(ctx, socket)
	if err != nil {
		_ = keeper.Process.Kill()
		_ = keeper.Wait()
		return nil, fmt.Errorf("the keeper did not start (%w); %s ends with: %s", err, log.Name(), lastLine(log.Name()))
	}
	go keeper.Wait() //nolint:errcheck // only to reap it: its end shows on the connection
	return conn, nil
}

func (c Config) listen() (*os.File, error) {
	_ = os.Remove(c.path(socketFile)) // the last keeper's, if any
	listener, err := onSocket(c.Folder, socketFile, func(network string, _, address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix(network, address)
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}

func lastLine(path string) []byte {
	text, _ := os.ReadFile(path)
	text = bytes.TrimSpace(text)
	return text[bytes.LastIndexByte(text, '\n')+1:]
}
