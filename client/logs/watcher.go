package logs

import (
	"context"
	"encoding/binary"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// watcher wakes the followers of logs. They share one inotify instance, since an
// account may have only 128.
type watcher struct {
	mu        sync.Mutex
	events    *os.File // nil until somebody follows a log
	fd        int
	closed    bool
	followers map[int32]map[chan struct{}]struct{} // by watch descriptor
}

// watch returns a channel that has a value after each change to a log, until ctx
// ends. The log need not have begun.
func (w *watcher) watch(ctx context.Context, log Log) (<-chan struct{}, error) {
	if err := os.MkdirAll(string(log), 0o700); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, os.ErrClosed
	}
	if w.events == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil, os.NewSyscallError("inotify_init1", err)
		}
		w.events, w.fd = os.NewFile(uintptr(fd), "log events"), fd
		w.followers = map[int32]map[chan struct{}]struct{}{}
		go w.run()
	}
	added, err := unix.InotifyAddWatch(w.fd, string(log), unix.IN_CREATE|unix.IN_MODIFY)
	if err != nil {
		return nil, os.NewSyscallError("inotify_add_watch", err)
	}
	id, changed := int32(added), make(chan struct{}, 1)
	if w.followers[id] == nil {
		w.followers[id] = map[chan struct{}]struct{}{}
	}
	w.followers[id][changed] = struct{}{}
	context.AfterFunc(ctx, func() { w.unwatch(id, changed) })
	return changed, nil
}

func (w *watcher) unwatch(id int32, changed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.followers[id], changed); len(w.followers[id]) == 0 && !w.closed {
		delete(w.followers, id)
		_, _ = unix.InotifyRmWatch(w.fd, uint32(id)) // it may have gone with its folder
	}
}

func (w *watcher) run() {
	buffer := make([]byte, 16<<10)
	for {
		n, err := w.events.Read(buffer)
		if err != nil {
			return
		}
		w.mu.Lock()
		for events := buffer[:n]; len(events) > 0; {
			var event unix.InotifyEvent
			header, _ := binary.Decode(events, binary.NativeEndian, &event) // the kernel returns whole events
			events = events[header+int(event.Len):]
			w.wake(event.Wd)
			if event.Mask&unix.IN_Q_OVERFLOW != 0 {
				for id := range w.followers {
					w.wake(id)
				}
			}
		}
		w.mu.Unlock()
	}
}

func (w *watcher) wake(id int32) {
	for changed := range w.followers[id] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed = true; w.events == nil {
		return nil
	}
	return w.events.Close()
}
