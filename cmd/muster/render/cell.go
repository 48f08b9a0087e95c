package render

import "regexp"

// formula finds where a spreadsheet would see a formula begin: at the start of a cell, or after a
// semicolon, at which some locales split cells.
var formula = regexp.MustCompile(`(^|;)([\s\p{Z}"]*[-=+@＝＋－＠])`)

// Cell makes text safe as a field of a CSV file. An apostrophe keeps it from being run as a formula.
func Cell(text string) string { return formula.ReplaceAllString(Line(text), "$1'$2") }
