package render

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// Console is stdout and stderr, shared by tasks' output and Muster's notices.
// It is safe for concurrent use.
type Console struct {
	Stdout, Stderr io.Writer

	mu sync.Mutex
	// midLine is set while the line that a notice would land on has text in it.
	midLine bool
}

// NewConsole shares a pair of streams.
func NewConsole(stdout, stderr io.Writer) *Console {
	c := &Console{}
	file, isFile := stdout.(*os.File)
	c.Stdout = &stream{c, stdout, isFile && term.IsTerminal(int(file.Fd()))}
	c.Stderr = &stream{c, stderr, true}
	return c
}

// Notify writes a notice to stderr, on a line of its own.
func (c *Console) Notify(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stderr := c.Stderr.(*stream).to
	if c.midLine {
		fmt.Fprintln(stderr)
	}
	c.midLine = false
	fmt.Fprintln(stderr, "muster:", Line(fmt.Sprintf(format, args...)))
}

type stream struct {
	console      *Console
	to           io.Writer
	showsNotices bool
}

func (s *stream) Write(data []byte) (int, error) {
	s.console.mu.Lock()
	defer s.console.mu.Unlock()
	if s.showsNotices && len(data) > 0 {
		s.console.midLine = data[len(data)-1] != '\n'
	}
	return s.to.Write(data)
}

// maxLineBytes bounds what is held back for the sake of a whole line.
const maxLineBytes = 64 << 10

// Lines rewrites a stream line by line, and passes on only whole lines, so that
// those of several streams never mix. A carriage return ends a line too, or a
// progress bar would never show.
type Lines struct {
	to      io.Writer
	rewrite func(out, line []byte) []byte
	partial []byte
}

// NewLines makes a Lines whose rewrite appends the new form of a line to out.
// Only a last line, or a part of a very long one, has no ending.
func NewLines(to io.Writer, rewrite func(out, line []byte) []byte) *Lines {
	return &Lines{to: to, rewrite: rewrite}
}

// Prefix is a rewrite that labels each line.
func Prefix(label string) func(out, line []byte) []byte {
	label = Line(label)
	return func(out, line []byte) []byte {
		out = append(append(out, label...), line...)
		if end := line[len(line)-1]; end != '\n' && end != '\r' {
			out = append(out, '\n')
		}
		return out
	}
}

func (l *Lines) Write(data []byte) (int, error) {
	var out []byte
	l.partial = append(l.partial, data...)
	rest := l.partial
	for len(rest) > 0 {
		end := bytes.IndexAny(rest, "\r\n") + 1
		if end == 0 && len(rest) < maxLineBytes {
			break
		} else if end == 0 {
			end = len(rest)
		} else if bytes.HasPrefix(rest[end-1:], []byte("\r\n")) {
			end++
		}
		out, rest = l.rewrite(out, rest[:end]), rest[end:]
	}
	l.partial = append(l.partial[:0], rest...)
	if _, err := l.to.Write(out); err != nil {
		return 0, err
	}
	return len(data), nil
}

// Flush writes a last line that has no ending.
func (l *Lines) Flush() error {
	if len(l.partial) == 0 {
		return nil
	}
	_, err := l.to.Write(l.rewrite(nil, l.partial))
	l.partial = nil
	return err
}
