// Package query turns the replicated state into views, and leaves out what the
// caller may not see. A page of a list costs its own size, not the list's.
package query

import (
	"fmt"
	"iter"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/structs"
)

// Reader reads one state for one caller.
type Reader struct {
	State  *fsm.State
	Caller auth.Caller
	// Usage returns the latest sample of a live allocation, if there is one.
	Usage func(structs.NodeID, structs.AllocID) (structs.Usage, bool)
}

// missing is an [fsm.ErrNotFound] with words of its own.
type missing string

func (m missing) Error() string { return string(m) }
func (missing) Unwrap() error   { return fsm.ErrNotFound }

func notFound(format string, args ...any) error { return missing(fmt.Sprintf(format, args...)) }

// maxScan bounds the records that one page looks at. A filter that few of them
// pass gives short or empty pages, and never a slow one.
const maxScan = 100_000

// page shows up to limit of the records that keep accepts. It also returns the
// record with which the next page starts, which is nil after the last.
func page[R, V any](records iter.Seq[*R], limit int, keep func(*R) bool, show func(*R) V) (views []V, next *R) {
	views = []V{}
	scanned := 0
	for record := range records {
		scanned++
		kept := keep(record)
		if scanned > maxScan || kept && len(views) == limit {
			return views, record
		}
		if kept {
			views = append(views, show(record))
		}
	}
	return views, nil
}

// orEmpty makes a list that JSON spells [] and not null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
