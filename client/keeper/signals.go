package keeper

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// restoreLibcSignals stops ignoring the two signals that the C library keeps for itself. Its
// posix_spawn, which make uses, leaves them ignored in a child, and package signal cannot
// reach them.
func restoreLibcSignals() {
	const ignored, maskBytes = 1, 8
	type action struct{ handler, flags, restorer, mask uint64 } // the kernel's; zero is the default
	for _, number := range []uintptr{32, 33} {
		var old, standard action
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, number, 0, uintptr(unsafe.Pointer(&old)), maskBytes, 0, 0)
		if old.handler == ignored {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, number, uintptr(unsafe.Pointer(&standard)), 0, maskBytes, 0, 0)
		}
	}
}
