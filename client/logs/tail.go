package logs

import (
	"slices"

	"github.com/muster/muster/structs/view"
)

// Tail returns the end of a log, as far as that comes after an offset and can be read.
func (l Log) Tail(offset int64) (tail view.LogTail) {
	starts, _, _ := l.list()
	// The last segment may have only just begun, and the one before it holds far more than a tail.
	starts = starts[max(len(starts)-2, 0):]
	held := 0
	for _, start := range starts {
		_ = l.scan(start, max(start, offset), func(chunk view.LogChunk) error {
			chunk.Data = slices.Clone(chunk.Data)
			if tail, held = append(tail, chunk), held+len(chunk.Data); held > view.TailBytes {
				tail, held = tail.Trim(), 0
			}
			return nil
		})
	}
	return tail.Trim()
}
