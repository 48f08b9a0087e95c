package simulated

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTableBytes has room for MaxNodes long rows.
const maxTableBytes = 32 << 20

// readTable calls each with the rows of a CSV file, by column name. It takes the
// file as people save it: the header is the first row that has the required names,
// in any case and with any of the usual separators, and empty rows are passed over.
func readTable(r io.Reader, required, optional []string, each func(row map[string]string) error) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxTableBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxTableBytes {
		return fmt.Errorf("the file is above the limit of %d MiB", maxTableBytes>>20)
	}
	for _, separator := range ",;\t|" {
		table := csv.NewReader(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))))
		table.Comma, table.FieldsPerRecord, table.TrimLeadingSpace = separator, -1, separator != '\t'
		if header := findHeader(table, required); header != nil {
			return readRows(table, header, slices.Concat(required, optional), each)
		}
	}
	return fmt.Errorf("no row of the file is a header with the columns %s", strings.Join(required, ", "))
}

func findHeader(table *csv.Reader, required []string) []string {
	for {
		header, err := table.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		for i, name := range header {
			header[i] = strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
		}
		if !slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(header, name) }) {
			return header
		}
	}
}

func readRows(table *csv.Reader, header, known []string, each func(map[string]string) error) error {
	atLine := func(err error) error {
		line, _ := table.FieldPos(0)
		return fmt.Errorf("line %d: %w", line, err)
	}
	for i, name := range header {
		if name != "" && (!slices.Contains(known, name) || slices.Index(header, name) != i) {
			return atLine(fmt.Errorf("column %q is unknown or repeated: the columns are %s", name, strings.Join(known, ", ")))
		}
	}
	for {
		fields, err := table.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		row := map[string]string{}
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
			if err := each(row); err != nil {
				return atLine(err)
			}
		}
	}
}
