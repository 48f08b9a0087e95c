package logs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// errDamaged is what a power cut can leave at the end of a segment.
var errDamaged = errors.New("part of the log is damaged")

// scan visits the whole chunks of one segment from an offset on. The last may be
// half written, and is then left for later.
func (l Log) scan(start, offset int64, visit func(view.LogChunk) error) error {
	file, err := os.Open(l.segment(start))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the writer has just dropped it
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(offset-start, io.SeekStart); err != nil {
		return err
	}
	var chunk view.LogChunk
	for buffered := bufio.NewReaderSize(file, 32<<10); ; offset = chunk.Next {
		switch err := chunk.Read(buffered); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil || chunk.Next != offset+int64(view.LogHeaderBytes+len(chunk.Data)):
			return errDamaged
		}
		if err := visit(chunk); err != nil {
			return err
		}
	}
}

// cursor copies a log to one reader.
type cursor struct {
	log    Log
	out    *bufio.Writer
	offset int64
	skip   int // line ends still to pass over
	frame  []byte
}

// seekTail moves to the start of the last lines.
func (c *cursor) seekTail(lines int) error {
	starts, _, err := c.log.list()
	if err != nil {
		return err
	}
	found := 0
	for _, start := range slices.Backward(starts) {
		last, unfinished := found == 0, false
		err := c.log.scan(start, start, func(chunk view.LogChunk) error {
			found += lineEnds(chunk)
			unfinished = chunk.Stream != view.LogNotice && !bytes.HasSuffix(chunk.Data, []byte("\n"))
			return nil
		})
		if err != nil && !errors.Is(err, errDamaged) {
			return err
		}
		if last && unfinished {
			found++
		}
		if found > lines {
			c.offset, c.skip = start, found-lines
			break
		}
	}
	return nil
}

func lineEnds(chunk view.LogChunk) int {
	if chunk.Stream == view.LogNotice {
		return 1
	}
	return bytes.Count(chunk.Data, []byte("\n"))
}

// catchUp copies all that there is now, and reports whether the log has ended.
func (c *cursor) catchUp() (ended bool, err error) {
	starts, ended, err := c.log.list()
	if err != nil {
		return false, err
	}
	for i, start := range starts {
		last := i == len(starts)-1
		if !last && starts[i+1] <= c.offset {
			continue
		}
		if gap := structs.Bytes(start - c.offset); gap > 0 {
			if err := c.notice(start, fmt.Sprintf("%s of older output is gone: a log keeps only its newest %v", gap.Rounded(), KeptBytes)); err != nil {
				return false, err
			}
		}
		err := c.log.scan(start, c.offset, c.copy)
		switch {
		case !errors.Is(err, errDamaged):
		case !last:
			err = c.notice(starts[i+1], err.Error())
		case ended:
			err = c.notice(c.offset, err.Error())
		default:
			err = nil // a write that failed is being taken back
		}
		if err != nil {
			return false, err
		}
	}
	return ended, nil
}

func (c *cursor) copy(chunk view.LogChunk) error {
	if c.skip > 0 {
		if ends := lineEnds(chunk); ends < c.skip || chunk.Stream == view.LogNotice {
			c.skip, chunk.Data = c.skip-ends, nil
		} else {
			c.skip, chunk.Data = 0, bytes.SplitN(chunk.Data, []byte("\n"), c.skip+1)[c.skip]
		}
		if len(chunk.Data) == 0 {
			c.offset = chunk.Next
			return nil
		}
	}
	return c.send(chunk)
}

func (c *cursor) notice(next int64, text string) error {
	return c.send(view.LogChunk{Stream: view.LogNotice, Next: next, Data: []byte(text)})
}

func (c *cursor) send(chunk view.LogChunk) error {
	c.offset, c.frame = chunk.Next, chunk.Append(c.frame[:0])
	_, err := c.out.Write(c.frame)
	return err
}
