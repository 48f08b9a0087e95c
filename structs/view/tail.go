package view

import (
	"bytes"
	"cmp"
	"slices"
)

// TailBytes is how much of an attempt's last output the servers keep.
const TailBytes = 64 << 10

// LogTail is the last chunks of a log, in order.
type LogTail []LogChunk

// ParseTail joins runs of encoded chunks from one log, which may overlap and come in
// any order. It takes each as far as it is whole.
func ParseTail(runs ...[]byte) LogTail {
	var tail LogTail
	for _, run := range runs {
		for r, chunk := bytes.NewReader(run), (LogChunk{}); chunk.Read(r) == nil && chunk.Stream != LogEnd; chunk = (LogChunk{}) {
			tail = append(tail, chunk)
		}
	}
	slices.SortFunc(tail, func(a, b LogChunk) int { return cmp.Compare(a.Next, b.Next) })
	return slices.CompactFunc(tail, func(a, b LogChunk) bool { return a.Next == b.Next }).Trim()
}

// Trim drops the chunks that the last TailBytes of output do not need.
func (t LogTail) Trim() LogTail {
	first := len(t)
	for held := 0; first > 0 && held < TailBytes; held += max(len(t[first].Data), 1) {
		first--
	}
	return t[first:]
}

// Encode returns the chunks as one run.
func (t LogTail) Encode() []byte {
	var run []byte
	for _, chunk := range t {
		run = chunk.Append(run)
	}
	return run
}
