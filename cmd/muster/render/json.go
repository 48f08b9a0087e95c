package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// JSON writes value as indented JSON.
func JSON(w io.Writer, value any) error { return encode(w, value, "  ") }

// AppendJSONLine appends value, which must have a JSON form, as one line.
func AppendJSONLine(out []byte, value any) []byte {
	buffer := bytes.NewBuffer(out)
	if err := encode(buffer, value, ""); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func encode(w io.Writer, value any, indent string) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes only the controls below the space.
	safe := make([]byte, 0, buffer.Len())
	for _, r := range buffer.String() {
		if r > '~' && controls(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = append(safe, string(r)...)
		}
	}
	_, err := w.Write(safe)
	return err
}
