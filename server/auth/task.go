package auth

import (
	"fmt"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// taskClaim is a task's token, and the cluster's secret to check it by.
type taskClaim struct {
	token  identity.TaskToken
	secret []byte
}

func (c *taskClaim) identify(state *fsm.State) (Caller, error) {
	alloc := state.LiveAllocation(c.token.Node, c.token.Alloc)
	if alloc == nil || !identity.NewTaskKey(c.secret, state.Cluster().Epoch, alloc.Node, state.Ledger(alloc.Node).Node.Agent).Made(c.token) {
		return Caller{}, fmt.Errorf("%w: this is a task's token, and that task has ended or is of another cluster", ErrUnauthenticated)
	}
	return Caller{TaskOf: alloc.Job}, nil
}

// Reaches reports whether the caller may see a job.
func (c Caller) Reaches(job *structs.Job) bool { return c.TaskOf == job.ID || c.ActsFor(job.User) }

// MayEnter reports whether the caller may run commands in a job and reach its ports.
// That is to act as its owner's UNIX account, which being an admin is no ground for.
func (c Caller) MayEnter(job *structs.Job) bool {
	return c.TaskOf == job.ID || c.User != nil && c.User.Name == job.User
}
