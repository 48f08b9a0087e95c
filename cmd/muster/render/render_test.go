package render_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/structs"
)

func want(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%q, want\n%q", got, want)
	}
}

const controlling = "é\x1b[2J\r\n\u009b\u202e\x7f"

func TestTextCannotControlATerminal(t *testing.T) {
	const spelled = `é\x1b[2J\r\n\u009b\u202e\x7f`
	want(t, render.Line(controlling+"\x9b"), spelled+`\x9b`)
	want(t, render.Paragraph("a\x1b\n\tb\n"), "a\\x1b\n    b")

	var out strings.Builder
	table := render.NewTable("A")
	table.Add(controlling)
	table.Print(&out)
	var fields render.Fields
	fields.Add("B", controlling)
	fields.Print(&out)
	render.NewConsole(io.Discard, &out).Notify("%s", controlling)
	want(t, out.String(), fmt.Sprintf("A\n%s\nB  %[1]s\nmuster: %[1]s\n", spelled))

	line := render.AppendJSONLine(nil, controlling)
	want(t, string(line), `"é\u001b[2J\r\n\u009b\u202e\u007f"`+"\n")
	var back string
	if err := json.Unmarshal(line, &back); err != nil {
		t.Fatal(err)
	}
	want(t, back, controlling)
}

func TestTableLeavesOutEmptyColumns(t *testing.T) {
	var out strings.Builder
	table := render.NewTable("NAME", "GPUS", "N")
	table.Add("général", "", 1)
	table.Add("", "", 22)
	table.Print(&out)
	want(t, out.String(), "NAME     N\ngénéral  1\n-        22\n")
}

func TestLinesOfTwoStreamsNeverMix(t *testing.T) {
	var out strings.Builder
	a, b := render.NewLines(&out, render.Prefix("a ")), render.NewLines(&out, render.Prefix("b "))
	fmt.Fprint(a, "one\ntw")
	fmt.Fprint(b, "10%\r20%\rdone\r\n")
	fmt.Fprint(a, "o\nlast")
	if err := a.Flush(); err != nil {
		t.Fatal(err)
	}
	want(t, out.String(), "a one\nb 10%\rb 20%\rb done\r\na two\na last\n")

	out.Reset()
	endless := strings.Repeat("x", 100_000)
	fmt.Fprint(a, endless)
	want(t, out.String(), "a "+endless+"\n")
}

func TestValues(t *testing.T) {
	for span, text := range map[time.Duration]string{
		-time.Second: "0ms", 3250 * time.Millisecond: "3.2s", 245 * time.Second: "4m05s", 51 * time.Hour: "2d03h",
	} {
		want(t, render.Span(span), text)
	}
	want(t, render.Command(structs.Command{Args: []string{"echo", "it's", "a=b", ""}}), `echo 'it'\''s' a=b ''`)
}
