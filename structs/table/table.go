// Package table reads CSV files as people save them.
package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes has room for as many long rows as a cluster can have jobs.
const maxBytes = 256 << 20

// Layout is one set of columns that a file may have.
type Layout struct {
	Required, Optional []string
	Each               func(Row) error
}

// Row is the cells that are not empty, by the names of their columns.
type Row map[string]string

// Whole parses a cell as a whole number within bounds. An empty cell of an optional
// column leaves into as it is.
func (r Row) Whole(column string, least, most int, into *int) error {
	text, stated := r[column]
	if !stated {
		return nil
	}
	// A spreadsheet may have written 8 as 8.0.
	n, err := strconv.ParseFloat(text, 64)
	if *into = int(n); err != nil || float64(*into) != n || *into < least || *into > most {
		return fmt.Errorf("%s: %q is not a whole number from %d to %d", column, text, least, most)
	}
	return nil
}

// Parse passes a cell to set, unless it is empty.
func (r Row) Parse(column string, set func(text string) error) error {
	if text, stated := r[column]; stated {
		if err := set(text); err != nil {
			return fmt.Errorf("%s: %w", column, err)
		}
	}
	return nil
}

// Read passes the rows of a file to the first layout that its header fits. The header is
// the first row that fits any, in any case and with any of the usual separators. Empty rows
// are passed over.
func Read(r io.Reader, layouts ...Layout) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxBytes {
		return fmt.Errorf("the file is above the limit of %d MiB", maxBytes>>20)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	for _, separator := range ",;\t|" {
		table := csv.NewReader(strings.NewReader(text))
		table.Comma, table.FieldsPerRecord, table.TrimLeadingSpace = separator, -1, separator != '\t'
		if header, layout := findHeader(table, layouts); header != nil {
			return readRows(table, header, layout)
		}
	}
	wanted := make([]string, len(layouts))
	for i, layout := range layouts {
		if wanted[i] = "the columns " + strings.Join(layout.Required, ", "); len(layout.Required) == 0 {
			wanted[i] = "some of the columns " + strings.Join(layout.Optional, ", ")
		}
	}
	return fmt.Errorf("no row of the file is a header with %s", strings.Join(wanted, "; or with "))
}

var wordBreaks = strings.NewReplacer(" ", "_", "-", "_")

func findHeader(table *csv.Reader, layouts []Layout) ([]string, Layout) {
	for {
		header, err := table.Read()
		if errors.Is(err, io.EOF) {
			return nil, Layout{}
		}
		for i, name := range header {
			header[i] = wordBreaks.Replace(strings.ToLower(strings.TrimSpace(name)))
		}
		for _, layout := range layouts {
			lacks := func(name string) bool { return !slices.Contains(header, name) }
			if !slices.ContainsFunc(layout.Required, lacks) && slices.ContainsFunc(header, layout.knows) {
				return header, layout
			}
		}
	}
}

func (l Layout) knows(column string) bool {
	return slices.Contains(l.Required, column) || slices.Contains(l.Optional, column)
}

func readRows(table *csv.Reader, header []string, layout Layout) error {
	atLine := func(err error) error {
		line, _ := table.FieldPos(0)
		return fmt.Errorf("line %d: %w", line, err)
	}
	for i, name := range header {
		if name != "" && (!layout.knows(name) || slices.Index(header, name) != i) {
			known := slices.Concat(layout.Required, layout.Optional)
			return atLine(fmt.Errorf("column %q is unknown or repeated: the columns are %s", name, strings.Join(known, ", ")))
		}
	}
	row := Row{}
	for {
		fields, err := table.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		clear(row)
		for i, field := range fields {
			switch field = strings.TrimSpace(field); {
			case field == "":
			case i >= len(header) || header[i] == "":
				return atLine(fmt.Errorf("%q is in a column that has no name", field))
			default:
				row[header[i]] = field
			}
		}
		if len(row) > 0 {
			if err := layout.take(row); err != nil {
				return atLine(err)
			}
		}
	}
}

func (l Layout) take(row Row) error {
	for _, column := range l.Required {
		if row[column] == "" {
			return fmt.Errorf("%s: it cannot be empty", column)
		}
	}
	return l.Each(row)
}
