package planner

import (
	"cmp"
	"sync/atomic"

	"github.com/muster/muster/server/scheduler"
)

// Board is where the loop posts its outlook, for other goroutines to read without holding it
// up. The zero value is ready.
type Board struct {
	posted atomic.Pointer[scheduler.Outlook]
}

// Outlook returns the latest, which is empty unless the loop runs.
func (b *Board) Outlook() *scheduler.Outlook { return cmp.Or(b.posted.Load(), &scheduler.Outlook{}) }

// Outlook is what the planner has decided that is in no state, as of its last Step.
func (p *Planner) Outlook() *scheduler.Outlook { return p.scheduler.Outlook() }
