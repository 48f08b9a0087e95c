package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs/session"
)

// Guest is a command to run beside a run's main process: in its group, with its
// account, environment and folder. Its end means nothing for the run.
//
// Each guest has a connection of its own to the keeper, which opens with its three
// descriptors. If that closes while it runs, it is killed.
type Guest struct {
	Key  agent.Key
	Argv []string
	// Terminal is the type of terminal that its descriptors are, or empty if they are none.
	Terminal string
}

// Exec runs a guest of the keeper in a folder, until it ends or ctx does. It closes files.
func Exec(ctx context.Context, folder string, guest Guest, files [3]*os.File) (exit session.Exit, err error) {
	conn, err := onSocket(folder, guestSocketFile, net.DialUnix)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(files[0].Fd()), int(files[1].Fd()), int(files[2].Fd())), nil)
	}
	for _, file := range files {
		_ = file.Close() // a terminal is there three times
	}
	if err != nil {
		return exit, err
	}
	link := newLink(conn)
	link.send(guest)
	return exit, link.receive(&exit)
}

// guest is the keeper's record of a [Guest].
type guest struct {
	Guest
	link *link
	run  *run
	pid  int
}

// host serves one guest's connection.
func (k *keeper) host(conn *net.UnixConn) {
	defer conn.Close()
	files := receiveFiles(conn)
	g := &guest{link: newLink(conn)}
	if len(files) != 3 || g.link.receive(&g.Guest) != nil {
		closeFiles(files)
		return
	}
	k.visits <- func() {
		defer closeFiles(files)
		if err := k.admit(g, files); err != nil {
			g.link.send(session.Exit{Error: err.Error()})
		}
	}
	_ = g.link.receive(new(Guest)) // the agent sends nothing more, so this waits for it to close
	k.visits <- func() {
		if k.guests[g.pid] == g && g.run.phase == running {
			g.run.group.KillSession(g.pid)
		}
	}
}

func receiveFiles(conn *net.UnixConn) (files []uintptr) {
	control := make([]byte, unix.CmsgSpace(3*unix.SizeofInt))
	_, length, _, _, _ := conn.ReadMsgUnix(make([]byte, 1), control) // any failure leaves no files
	messages, _ := unix.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, uintptr(fd))
		}
	}
	return files
}

func closeFiles(files []uintptr) {
	for _, fd := range files {
		_ = unix.Close(int(fd))
	}
}

func (k *keeper) admit(g *guest, files []uintptr) (err error) {
	switch g.run = k.runs[g.Key]; {
	case g.run == nil || g.run.phase != running:
		return errors.New("the task is not running")
	case g.run.Frozen:
		return errors.New("the task is paused, because its node is out of touch with the servers")
	}
	// A shell looks the command up, so that it is done with the task's rights and PATH,
	// and a folder that hangs holds up nothing here.
	program := g.run.process.Program
	program.Path, program.Argv = "/bin/sh", slices.Concat([]string{"sh", "-c", `exec "$@"`, "muster"}, g.Argv)
	if g.Terminal != "" {
		program.Env = slices.DeleteFunc(slices.Clone(program.Env), func(v string) bool { return strings.HasPrefix(v, "TERM=") })
		program.Env = append(program.Env, "TERM="+g.Terminal)
	}
	for _, fd := range files {
		_ = unix.Fchown(int(fd), int(program.Account.UID), -1) // only to let it open /dev/stdout and the like
	}
	if g.pid, err = g.run.group.Join(&program, files, g.Terminal != ""); err != nil {
		return fmt.Errorf("the command could not be started in %q: %w", program.Dir, err)
	}
	k.guests[g.pid] = g
	return nil
}

// seeOff reports the end of a process, if it was a guest.
func (k *keeper) seeOff(pid int, status unix.WaitStatus) {
	g := k.guests[pid]
	if g == nil {
		return
	}
	delete(k.guests, pid)
	exit := session.Exit{Code: exitCode(status)}
	if status.Signal() == unix.SIGKILL && g.run.phase != running {
		exit.Error = "the task ended, and the command with it"
	}
	g.link.send(exit)
}
