package render_test

import (
	"testing"

	"github.com/muster/muster/cmd/muster/render"
)

func TestCellsAreNeverFormulas(t *testing.T) {
	for text, want := range map[string]string{
		"A100-SXM4": "A100-SXM4", "a=b@c": "a=b@c", "": "",
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "-2": "'-2", "x;+1": "x;'+1", "\t=1": `\t=1`, "a\r\n=1": `a\r\n=1`,
	} {
		if got := render.Cell(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
