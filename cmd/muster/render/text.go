// Package render writes for terminals. Names, labels and messages come from
// users and from other machines, so whatever passes through here comes out as
// text, never as a control sequence. Only a task's own output is left as it is.
package render

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line makes text safe to print as part of one line. Whatever could move the
// cursor, recolour or reorder the text is spelled out, as in \x1b.
func Line(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || controls(r) {
			quoted := strconv.QuoteToASCII(text[:size])
			safe.WriteString(quoted[1 : len(quoted)-1])
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}

// Paragraph is like [Line], but keeps line breaks and tabs.
func Paragraph(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = Line(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

func controls(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Buffered lets write print to w without checking each call, and returns the
// first error.
func Buffered(w io.Writer, write func(w io.Writer)) error {
	buffer := bufio.NewWriter(w)
	write(buffer)
	return buffer.Flush()
}
