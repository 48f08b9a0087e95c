package scheduler

import "github.com/muster/muster/structs"

// chore is work that may look at every allocation. It is done only when something has
// changed, and rests afterwards in proportion to what it looked at; so a small cluster
// does it at once, and a large one spends about a hundredth of its time on it.
type chore struct {
	due     structs.Time // zero if it is not wanted
	resting structs.Time
}

const restPerItem = structs.Millisecond / 100

func (c *chore) want(at structs.Time) { c.due = structs.Earliest(c.due, max(at, c.resting)) }

// begin reports whether it is due, and takes it for done.
func (c *chore) begin(now structs.Time) bool {
	if c.due == 0 || c.due > now {
		return false
	}
	c.due, c.resting = 0, now
	return true
}

func (c *chore) looked(items int) {
	const free = 1000 // about as cheap as waking up
	c.resting = c.resting.Add(structs.Duration(items/free*free) * restPerItem)
}
