package isolate

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Device is a character device, by whatever name it is opened.
type Device struct{ Major, Minor uint32 }

func (g *Group) denyDevices() error {
	if len(g.limits.Denied) == 0 || !g.tree.Enforces(Devices) {
		return nil
	}
	if g.tree.onV2(Devices) {
		return filterDevices(g.folder(Devices), g.limits.Denied)
	}
	var errs []error
	for _, device := range g.limits.Denied {
		errs = append(errs, write(g.folder(Devices), "devices.deny", fmt.Sprintf("c %d:%d rwm", device.Major, device.Minor)))
	}
	return errors.Join(errs...)
}

// instruction is the kernel's struct bpf_insn, on a little-endian machine.
type instruction struct {
	code      uint8
	registers uint8 // source<<4 | destination
	offset    int16
	constant  uint32
}

// denyProgram returns 0 for the devices and 1 for all others. The kernel passes
// it, in r1, three 32-bit words: access<<16 | kind, major, minor.
func denyProgram(denied []Device) []instruction {
	const result, context, kind, major, minor = 0, 1, 2, 3, 4
	load := func(register uint8, word int16) instruction {
		return instruction{unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W, context<<4 | register, 4 * word, 0}
	}
	skipUnless := func(register uint8, value uint32, count int) instruction {
		return instruction{unix.BPF_JMP | unix.BPF_JNE | unix.BPF_K, register, int16(count), value}
	}
	answer := func(value uint32) instruction {
		return instruction{unix.BPF_ALU64 | unix.BPF_MOV | unix.BPF_K, result, 0, value}
	}
	exit := instruction{code: unix.BPF_JMP | unix.BPF_EXIT}

	program := []instruction{
		load(kind, 0), load(major, 1), load(minor, 2),
		{unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, kind, 0, 0xffff},
		skipUnless(kind, unix.BPF_DEVCG_DEV_CHAR, 4*len(denied)),
	}
	for _, device := range denied {
		program = append(program, skipUnless(major, device.Major, 3), skipUnless(minor, device.Minor, 2), answer(0), exit)
	}
	return append(program, answer(1), exit)
}

// filterDevices attaches a filter to a v2 group, for as long as that lasts. The
// filters of the groups above it still apply.
func filterDevices(group string, denied []Device) error {
	program, license := denyProgram(denied), []byte("Apache-2.0\x00")
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(&program[0])
	pins.Pin(&license[0])
	loaded, err := bpf(unix.BPF_PROG_LOAD, &struct {
		kind, length     uint32
		program, license uint64
	}{
		unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(program)),
		uint64(uintptr(unsafe.Pointer(&program[0]))), uint64(uintptr(unsafe.Pointer(&license[0]))),
	})
	if err != nil {
		return fmt.Errorf("loading a device filter: %w", err)
	}
	defer unix.Close(loaded)

	target, err := openGroup(group)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	_, err = bpf(unix.BPF_PROG_ATTACH, &struct{ target, program, kind, flags uint32 }{
		uint32(target), uint32(loaded), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI,
	})
	if err != nil {
		return fmt.Errorf("attaching a device filter to %s: %w", group, err)
	}
	return nil
}

func bpf[T any](command uintptr, attributes *T) (int, error) {
	for {
		fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
		switch errno {
		case 0:
			return int(fd), nil
		case unix.EAGAIN: // a signal interrupted the verifier
		default:
			return 0, errno
		}
	}
}
