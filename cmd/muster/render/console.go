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
	// terminal is stderr if that is one, and gauged is set while its last line is a
	// gauge, which any other text erases.
	terminal *os.File
	gauged   bool
}

// NewConsole shares a pair of streams.
func NewConsole(stdout, stderr io.Writer) *Console {
	c := &Console{terminal: terminalOf(stderr)}
	c.Stdout = &stream{c, stdout, terminalOf(stdout) != nil}
	c.Stderr = &stream{c, stderr, true}
	return c
}

func terminalOf(w io.Writer) *os.File {
	if file, isFile := w.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// HasGauge reports whether [Console.Gauge] shows anything.
func (c *Console) HasGauge() bool { return c.terminal != nil }

// Gauge shows text on a terminal's last line, until anything else is written. An
// empty text only erases.
func (c *Console) Gauge(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseGauge()
	if c.terminal == nil || c.midLine || text == "" {
		return
	}
	line := []rune("muster: " + Line(text))
	// A line that wraps could not be erased.
	if width, _, err := term.GetSize(int(c.terminal.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(c.terminal, string(line))
	c.gauged = true
}

func (c *Console) eraseGauge() {
	if c.gauged {
		fmt.Fprint(c.terminal, "\r\x1b[K")
	}
	c.gauged = false
}

// Notify writes a notice to stderr, on a line of its own.
func (c *Console) Notify(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseGauge()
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
		s.console.eraseGauge()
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
