package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// Table is rows of text in aligned columns.
type Table struct {
	header []string
	rows   [][]string
}

// NewTable starts a table with these column headings.
func NewTable(header ...string) *Table { return &Table{header: header} }

// Add appends a row, with a cell for each heading. Cells are printed as by %v,
// and made safe.
func (t *Table) Add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Line(fmt.Sprint(cell))
	}
	t.rows = append(t.rows, row)
}

// Print writes the table. An empty cell shows a dash, and a column with nothing
// in it is left out.
func (t *Table) Print(w io.Writer) {
	widths := make([]int, len(t.header))
	for _, row := range t.rows {
		for i, cell := range row {
			if cell != "" {
				widths[i] = max(widths[i], utf8.RuneCountInString(cell), len(t.header[i]))
			}
		}
	}
	for _, row := range slices.Concat([][]string{t.header}, t.rows) {
		var line strings.Builder
		for i, cell := range row {
			if widths[i] > 0 {
				fmt.Fprintf(&line, "%-*s  ", widths[i], cmp.Or(cell, "-"))
			}
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// Fields is a list of labelled values, one a line.
type Fields struct{ labels, values []string }

// Add appends a value, printed as by %v and made safe, unless it is empty.
func (f *Fields) Add(label string, value any) {
	if text := fmt.Sprint(value); text != "" {
		f.labels, f.values = append(f.labels, Line(label)), append(f.values, Line(text))
	}
}

// Print writes the fields with their values aligned.
func (f *Fields) Print(w io.Writer) {
	width := 0
	for _, label := range f.labels {
		width = max(width, utf8.RuneCountInString(label))
	}
	for i, label := range f.labels {
		fmt.Fprintf(w, "%-*s  %s\n", width, label, f.values[i])
	}
}
