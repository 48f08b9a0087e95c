package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
)

const (
	// retryPause is the wait for a process that is on its way out.
	retryPause = 5 * time.Millisecond
	// patience is how long a keeper may take to answer, or its tasks to die.
	patience = time.Minute
)

// Config says which keeper to connect to.
type Config struct {
	Folder string // absolute; the keeper's own
	// Ephemeral makes a keeper that kills its tasks and goes when the connection
	// does.
	Ephemeral bool
	// Unfinished are the runs to look for if the last keeper has died.
	Unfinished []agent.Key
}

// Conn is an agent's connection to its keeper.
type Conn struct {
	Greeting
	config Config
	link   *link
}

// Connect reaches the keeper in a folder. If there is none, it kills whatever the
// last one left and starts another.
func Connect(ctx context.Context, config Config) (*Conn, error) {
	if err := os.MkdirAll(config.Folder, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		conn, err := config.connect(ctx)
		if _, passing := errors.AsType[notYetError](err); !passing || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(retryPause)
	}
}

// notYetError is a failure that ends when some process does.
type notYetError struct{ error }

func (c Config) path(file string) string { return filepath.Join(c.Folder, file) }

func (c Config) connect(ctx context.Context) (*Conn, error) {
	lock, err := c.claim()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return c.join(ctx)
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := c.clear(); err != nil {
		return nil, err
	}
	if scope := systemdScope(); scope != nil {
		if conn, err := c.spawn(ctx, lock, scope); err == nil {
			return conn, nil
		}
		if err := c.clear(); err != nil {
			return nil, err
		}
	}
	return c.spawn(ctx, lock, nil)
}

// claim takes the lock that a live keeper holds.
func (c Config) claim() (*os.File, error) {
	lock, err := os.OpenFile(c.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return lock, nil
}

func (c Config) clear() error {
	done, err := isolate.Clear(c.path(cgroupsFile), names(c.Unfinished))
	if err == nil && !done {
		return notYetError{errors.New("the tasks of a keeper that died will not die: look for processes that hang in a driver or a network mount, or reboot")}
	}
	return err
}

func (c Config) join(ctx context.Context) (*Conn, error) {
	var conn *Conn
	socket, err := onSocket(c.Folder, socketFile, net.DialUnix)
	if err == nil {
		conn, err = c.greeted(ctx, socket)
	}
	if _, refused := errors.AsType[versionError](err); err == nil || refused {
		return conn, err
	}
	return nil, notYetError{fmt.Errorf("the keeper that holds %s does not answer (%w): if it is stuck, kill it, and its tasks will be requeued", c.path(lockFile), err)}
}

// onSocket dials a socket in a folder, or listens on it, by a path that fits in
// a socket's 108 bytes however long the folder's own is.
func onSocket[T any](folder, name string, open func(network string, local, remote *net.UnixAddr) (T, error)) (none T, err error) {
	dir, err := os.Open(folder)
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return open("unix", nil, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)})
}

func (c Config) greeted(ctx context.Context, socket net.Conn) (*Conn, error) {
	conn := &Conn{config: c, link: newLink(socket)}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := conn.link.receive(&conn.Greeting)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

// Send queues orders. It never blocks, and any failure shows in Receive.
func (c *Conn) Send(orders *Orders) { c.link.send(orders) }

// Receive waits for a report. An error means that the connection is over.
func (c *Conn) Receive() (*Report, error) {
	var report Report
	return &report, c.link.receive(&report)
}

// Freeze pauses runs that the keeper has reported as started, without its help.
// An order to freeze must follow, or the keeper will not know to thaw them.
func (c *Conn) Freeze(keys []agent.Key) error { return c.Layout.Freeze(names(keys)) }

// Close leaves the keeper. If that is ephemeral, it waits until it and its tasks
// are gone, even if it has died and left them.
func (c *Conn) Close(unfinished []agent.Key) error {
	c.link.close()
	if !c.config.Ephemeral {
		return nil
	}
	c.config.Unfinished = unfinished
	for deadline := time.Now().Add(patience); ; time.Sleep(retryPause) {
		lock, err := c.config.claim()
		if err == nil {
			err = errors.Join(c.config.clear(), lock.Close())
		}
		if _, passing := errors.AsType[notYetError](err); !passing && !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			return err
		}
	}
}

func names(keys []agent.Key) []string {
	all := make([]string, len(keys))
	for i, key := range keys {
		all[i] = Name(key)
	}
	return all
}
