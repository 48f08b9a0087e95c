package logs

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// KeptBytes is how much of its newest output a run keeps.
const KeptBytes = structs.GiB

// segmentsKept sets how much goes at a time, and how much a tail has to read.
const segmentsKept = 64

// Writer writes a new log. It is safe to call from several goroutines.
type Writer struct {
	log  Log
	keep int64

	mu     sync.Mutex
	file   *os.File // the last segment; nil until there is output
	starts []int64
	next   int64

	lost  structs.Bytes // since the last write that worked
	cause error
}

// NewWriter returns a writer that keeps at least the newest keep bytes.
func NewWriter(log Log, keep structs.Bytes) *Writer { return &Writer{log: log, keep: int64(keep)} }

var frames = sync.Pool{New: func() any { return new([]byte) }}

// Write adds a chunk of at most [view.MaxLogChunkBytes]. It never fails, so that
// a full disk neither blocks a task nor breaks its pipe: what cannot be written
// is counted, and a notice takes its place once there is room.
func (w *Writer) Write(stream view.LogStream, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.admitLoss()
	if err == nil {
		err = w.append(stream, data)
	}
	if err != nil {
		w.lost, w.cause = w.lost+structs.Bytes(len(data)), err
	}
}

func (w *Writer) loss() error {
	return fmt.Errorf("%s of output could not be kept: %w", w.lost.Rounded(), w.cause)
}

func (w *Writer) admitLoss() error {
	if w.lost == 0 {
		return nil
	}
	err := w.append(view.LogNotice, []byte(w.loss().Error()))
	if err == nil {
		w.lost = 0
	}
	return err
}

func (w *Writer) append(stream view.LogStream, data []byte) error {
	if w.file == nil || w.position() >= w.keep/segmentsKept {
		if err := w.startSegment(); err != nil {
			return err
		}
	}
	next := w.next + int64(view.LogHeaderBytes+len(data))
	frame := frames.Get().(*[]byte)
	defer frames.Put(frame)
	*frame = view.LogChunk{Stream: stream, Next: next, Data: data}.Append((*frame)[:0])
	if _, err := w.file.WriteAt(*frame, w.position()); err != nil {
		_ = w.file.Truncate(w.position()) // readers pass over half a chunk anyway
		return err
	}
	w.next = next
	return nil
}

func (w *Writer) position() int64 { return w.next - w.starts[len(w.starts)-1] }

func (w *Writer) startSegment() error {
	file, err := w.log.create(w.log.segment(w.next))
	if err != nil {
		return err
	}
	if w.file != nil {
		_ = w.file.Close()
	}
	w.file, w.starts = file, append(w.starts, w.next)
	for len(w.starts) > 1 && w.next-w.starts[1] >= w.keep {
		_ = os.Remove(w.log.segment(w.starts[0])) // failing that, it goes with the log
		w.starts = w.starts[1:]
	}
	return nil
}

// Close ends the log. Its error tells of any loss that the log itself does not.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var errs []error
	if w.admitLoss() != nil {
		errs = append(errs, w.loss())
	}
	if w.file != nil {
		errs = append(errs, w.file.Close())
	}
	return errors.Join(append(errs, w.log.End())...)
}
