package lifecycle

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// Overstays lists the allocations on a node that have outlasted a drain's
// deadline and have not yet been asked to stop.
func Overstays(state *fsm.State, node *structs.Node, now structs.Time) []structs.AllocID {
	var late []structs.AllocID
	for alloc := range state.Live(node.ID) {
		due := func(d structs.Drain) bool { return d.Deadline != 0 && d.Deadline <= now && d.Covers(&alloc.Grant) }
		if alloc.State != structs.AllocStopping && slices.ContainsFunc(node.Drains, due) {
			late = append(late, alloc.ID)
		}
	}
	return late
}
