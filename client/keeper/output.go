package keeper

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/structs/view"
)

// output carries a run's two streams to its log. While they are silent, that
// takes two parked goroutines and no buffer.
type output struct {
	log     *logs.Writer
	pipes   []*os.File
	readers sync.WaitGroup
	err     error // what the log lacks, once it is closed
}

const pipeBytes = 64 << 10

var buffers = sync.Pool{New: func() any { return new([pipeBytes]byte) }}

// open starts to carry one stream, also to the file at path if there is one, and
// returns the end that the task writes to.
func (o *output) open(stream view.LogStream, path string, owner isolate.Account) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe2", err)
	}
	// Only its owner can open a pipe again, as a script does with /dev/stderr.
	_ = unix.Fchown(ends[1], int(owner.UID), -1)
	err := unix.SetNonblock(ends[0], true)
	pipe := os.NewFile(uintptr(ends[0]), "task output")
	raw, rawErr := pipe.SyscallConn()
	o.pipes = append(o.pipes, pipe)
	if err = errors.Join(err, rawErr); err != nil {
		_ = unix.Close(ends[1])
		return 0, err
	}
	o.readers.Go(func() {
		also := &streamFile{path: path, owner: owner, log: o.log}
		defer also.close()
		for open := true; open; {
			if raw.Read(func(uintptr) bool {
				n, err := o.carry(ends[0], stream, also)
				open = n != 0
				return !errors.Is(err, unix.EAGAIN)
			}) != nil {
				o.carryRest(ends[0], stream, also)
				return
			}
		}
	})
	return ends[1], nil
}

func (o *output) carry(pipe int, stream view.LogStream, also *streamFile) (int, error) {
	buffer := buffers.Get().(*[pipeBytes]byte)
	defer buffers.Put(buffer)
	n, err := unix.Read(pipe, buffer[:])
	if n > 0 {
		o.log.Write(stream, buffer[:n])
		also.write(buffer[:n])
	}
	return n, err
}

// carryRest takes what is in the pipe now. It does not wait for the end of the
// stream, which never comes if the task passed its pipe to another program.
func (o *output) carryRest(pipe int, stream view.LogStream, also *streamFile) {
	for left, _ := unix.IoctlGetInt(pipe, unix.TIOCINQ); left > 0; {
		n, _ := o.carry(pipe, stream, also)
		if n <= 0 {
			return
		}
		left -= n
	}
}

// close ends the log, with all that the run wrote. No process of it is left.
func (o *output) close() {
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now())
	}
	o.readers.Wait()
	for _, pipe := range o.pipes {
		_ = pipe.Close()
	}
	o.err = o.log.Close()
}
