package keeper

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs"
)

// bootTimer is a timer on [Uptime]. Go's own stand still while the machine is
// suspended, and would let tasks run on after their lease.
type bootTimer struct {
	fd    int
	at    structs.Uptime
	fired chan struct{}
}

func newBootTimer() (*bootTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	t := &bootTimer{fd: fd, fired: make(chan struct{}, 1)}
	go func() {
		file := os.NewFile(uintptr(fd), "timer")
		for count := make([]byte, 8); ; poke(t.fired) {
			if _, err := file.Read(count); err != nil {
				return
			}
		}
	}()
	return t, nil
}

// set makes the timer fire at a moment, or for zero never.
func (t *bootTimer) set(at structs.Uptime) {
	if at != t.at {
		t.at = at
		// It fails only for a bad descriptor or a negative time.
		_ = unix.TimerfdSettime(t.fd, unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(at))}, nil)
	}
}

func poke(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
