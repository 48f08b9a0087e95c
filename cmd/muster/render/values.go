package render

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/muster/muster/structs"
)

// Stated prints a value, or nothing for a zero one.
func Stated[T comparable](value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprint(value)
}

// Size prints a rounded amount of memory, or nothing for none.
func Size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return structs.Bytes(bytes).Rounded()
}

// Count prints a number with its noun: "1 node", "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// List joins items with commas.
func List[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ",")
}

// Span prints a length of time to two or three figures: 40ms, 3.2s, 4m05s, 2d03h.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return d.Truncate(100 * time.Millisecond).String()
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
	}
}

// Elapsed prints how long something ran, or has run so far. It prints nothing
// for what never started.
func Elapsed(started, finished time.Time) string {
	switch {
	case started.IsZero():
		return ""
	case finished.IsZero():
		return Span(time.Since(started))
	default:
		return Span(finished.Sub(started))
	}
}

// Ago prints how far a moment is from now, or nothing for never.
func Ago(moment time.Time) string {
	switch {
	case moment.IsZero():
		return ""
	case time.Until(moment) > time.Second:
		return "in " + Span(time.Until(moment).Round(time.Second))
	case time.Since(moment) < time.Second:
		return "just now"
	default:
		return Span(time.Since(moment).Round(time.Second)) + " ago"
	}
}

// Moment prints a moment in local time and from now, or nothing for never.
func Moment(moment time.Time) string {
	if moment.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", moment.Local().Format(time.DateTime), Ago(moment))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// maxCommandRunes keeps a command to the rest of a table's line.
const maxCommandRunes = 80

// Command prints the start of a command, quoted as for a shell.
func Command(command structs.Command) string {
	words := strings.Fields(command.Shell)
	for _, arg := range command.Args {
		if !plainWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	text := []rune(strings.Join(words, " "))
	if len(text) > maxCommandRunes {
		return string(text[:maxCommandRunes-1]) + "…"
	}
	return string(text)
}
