package keeper

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/signal"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
)

// A keeper's arguments are its folder and one of these.
const (
	lasting   = "lasting"
	ephemeral = "ephemeral"
)

// What a keeper inherits from the agent that starts it.
const (
	listenerFD = 3 + iota
	lockFD
)

// Main is the keeper's process, which [Connect] starts as this same program with
// the arguments "keeper" and args. It returns when there is no run and no agent.
func Main(args []string) error {
	if listening, _ := unix.GetsockoptInt(listenerFD, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening != 1 || len(args) != 2 {
		return errors.New("a keeper is started by its node's client: run muster client")
	}
	k := &keeper{
		ephemeral: args[1] == ephemeral,
		runs:      map[agent.Key]*run{},
		live:      map[*run]struct{}{},
		byPID:     map[int]*run{},
		guests:    map[int]*guest{},
		visits:    make(chan func()),
		inbox:     make(chan message, 64),
		drained:   make(chan *run, 64),
		alarms:    make(chan struct{}, 1),
		children:  make(chan os.Signal, 1),
		terminate: make(chan os.Signal, 1),
	}
	listener, err := k.settle(args[0])
	if err != nil {
		return err
	}
	if err := k.inherit(); err != nil {
		return err
	}
	if k.timer, err = newBootTimer(); err != nil {
		return err
	}
	if k.tree, err = isolate.NewTree(cgroupsFile, os.Getppid()); err != nil {
		return err
	}
	_ = os.Remove(guestSocketFile) // the last keeper's, if any
	guests, err := net.ListenUnix("unix", &net.UnixAddr{Name: guestSocketFile})
	if err != nil {
		return err
	}
	go accept(listener, func(conn *net.UnixConn) { k.listen(newLink(conn)) })
	go accept(guests, k.host)
	k.loop()
	return k.leave()
}

// settle makes this process fit to be the parent of other people's.
func (k *keeper) settle(folder string) (net.Listener, error) {
	runtime.GOMAXPROCS(2)                                           // on a large machine, one for each CPU would cost megabytes
	_ = os.WriteFile("/proc/self/comm", []byte("muster-keeper"), 0) // so that a signal for "muster" passes it by

	// A signal that is caught, unlike one that is ignored, is back at its default
	// in a task.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGPIPE)
	signal.Notify(k.terminate, unix.SIGTERM)
	signal.Notify(k.children, unix.SIGCHLD)
	restoreLibcSignals()

	unix.CloseOnExec(lockFD)
	_ = unix.CloseRange(lockFD+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // what the agent's own parent left open
	socket := os.NewFile(listenerFD, socketFile)
	defer socket.Close()

	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming the reaper of tasks' daemons: %w", err)
	}
	var err error
	if k.null, err = os.Open(os.DevNull); err != nil {
		return nil, err
	}
	if err := os.Chdir(folder); err != nil {
		return nil, err
	}
	return net.FileListener(socket)
}

// message is something from an agent. Its first has no orders, nor has its last.
type message struct {
	from   *link
	orders *Orders
	gone   bool
}

func accept(listener net.Listener, serve func(*net.UnixConn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(retryPause) // out of descriptors, which the tasks must not die of
		} else if ownAccount(conn.(*net.UnixConn)) {
			go serve(conn.(*net.UnixConn))
		} else {
			_ = conn.Close()
		}
	}
}

func ownAccount(conn *net.UnixConn) (own bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			own = err == nil && int(peer.Uid) == os.Geteuid()
		})
	}
	return own
}

func (k *keeper) listen(from *link) {
	k.inbox <- message{from: from}
	for {
		var orders Orders
		if from.receive(&orders) != nil {
			k.inbox <- message{from: from, gone: true}
			return
		}
		k.inbox <- message{from: from, orders: &orders}
	}
}

// leave removes what the keeper made. Whatever it fails to, the next one does.
func (k *keeper) leave() error {
	err := k.writeWill(true)
	if k.agent != nil {
		k.agent.close()
	}
	// The threads that started the last tasks may still be on their way out.
	for range 100 {
		if k.tree.Close() == nil {
			_ = os.Remove(cgroupsFile)
			return err
		}
		time.Sleep(retryPause)
	}
	return errors.Join(err, k.tree.Close())
}
