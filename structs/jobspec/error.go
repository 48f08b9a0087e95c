package jobspec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
)

// Error is all that is wrong with a job file.
type Error struct {
	File   string
	Faults []Fault // by line
}

// Fault is one thing that is wrong with a job file.
type Fault struct {
	Line  int // zero if it is about the whole file
	Cause string
}

// What an Error prints must fit on a screen, whatever the file held.
const (
	maxFaultsShown = 10
	maxCauseRunes  = 400
)

func newError(name string, faults []Fault) *Error {
	slices.SortFunc(faults, func(a, b Fault) int { return cmp.Or(a.Line-b.Line, cmp.Compare(a.Cause, b.Cause)) })
	return &Error{File: name, Faults: slices.Compact(faults)}
}

// Error gives a line to each fault, in the form that editors jump to.
func (e *Error) Error() string {
	var lines []string
	for i, fault := range e.Faults {
		if i == maxFaultsShown {
			lines = append(lines, fmt.Sprintf("%s: and %d more", e.File, len(e.Faults)-i))
			break
		}
		place, cause := e.File, []rune(fault.Cause)
		if fault.Line > 0 {
			place = fmt.Sprintf("%s:%d", e.File, fault.Line)
		}
		if len(cause) > maxCauseRunes {
			cause = slices.Concat(cause[:maxCauseRunes/2], []rune("…"), cause[len(cause)-maxCauseRunes/2:])
		}
		lines = append(lines, place+": "+string(cause))
	}
	return strings.Join(lines, "\n")
}

func (f *file) fail(place hcl.Range, format string, args ...any) {
	f.faults = append(f.faults, Fault{place.Start.Line, fmt.Sprintf(format, args...)})
}

// report records HCL's own complaints.
func (f *file) report(diagnostics hcl.Diagnostics) {
	for _, d := range diagnostics {
		f.fail(*cmp.Or(d.Subject, &hcl.Range{}), "%s: %s", d.Summary, strings.Join(strings.Fields(d.Detail), " "))
	}
}

var bareUnit = regexp.MustCompile(`^\s*\w+\s*=\s*[\d.]+ ?[A-Za-z]`)

// reportSyntax keeps the first complaint about each line, since the others only
// follow from it. Most arise where a shell's syntax meets HCL's.
func (f *file) reportSyntax(diagnostics hcl.Diagnostics, source []byte) {
	for _, d := range diagnostics {
		if d.Summary == "Invalid character" { // which may be one that an editor does not show
			d.Summary += fmt.Sprintf(" %q", d.Subject.SliceBytes(source))
		}
	}
	f.report(diagnostics)
	f.faults = slices.CompactFunc(f.faults, func(a, b Fault) bool { return a.Line == b.Line })
	lines := strings.Split(string(source), "\n")
	for i, fault := range f.faults {
		if fault.Line < 1 || fault.Line > len(lines) || strings.Contains(fault.Cause, "$${") {
			continue
		}
		if line := lines[fault.Line-1]; bareUnit.MatchString(line) {
			f.faults[i].Cause = `write a unit in quotes with its number, as in "4GiB" or "30s"`
		} else if strings.Contains(line, "${") || strings.Contains(line, "%{") {
			f.faults[i].Cause += " To pass ${ or %{ on to the task, write $${ or %%{."
		}
	}
}

// didYouMean returns a clause that offers the known name nearest to a mistaken
// one, or nothing if none is near.
func didYouMean(name string, known []string) string {
	best, least := "", min((len(name)+2)/3, 2)+1
	for _, candidate := range known {
		if len(name) > len(candidate)+2 {
			continue
		}
		if distance := levenshtein.Distance(strings.ToLower(name), strings.ToLower(candidate), nil); distance < least {
			best, least = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
