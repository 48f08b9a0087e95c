package sim

import (
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// checkEnd looks at a cluster that has been left in peace until nothing moves.
func (o *oracle) checkEnd() {
	w, state := o.w, o.w.quorum.state
	for name, id := range w.users.acknowledged {
		if jobs := slices.Collect(state.JobsNamed(user, name, fsm.Newest)); len(jobs) != 1 || jobs[0].ID != id {
			w.fail("%s was acknowledged as job %d, and the state has %d such jobs", name, id, len(jobs))
		}
	}
	if len(w.users.acknowledged) != w.users.submitted {
		w.fail("only %d of %d jobs were acknowledged", len(w.users.acknowledged), w.users.submitted)
	}
	for job := range state.UnfinishedJobs(fsm.Newest) {
		o.checkCannotRun(state, job)
	}
	for _, n := range w.nodes {
		ledger := state.LedgerNamed(n.profile.Name)
		if runs := n.machine.Runs(); !ledger.Node.Open() || len(runs) > ledger.Allocations {
			w.fail("%s is closed, or still has %+v", n.profile.Name, runs)
		}
	}
	var digests [2]string
	for i, replica := range w.quorum.replicas {
		var err error
		digests[i], err = replica.Snapshot().Digest()
		w.must(err)
	}
	if problems := w.quorum.replicas[1].Snapshot().Recount(); digests[0] != digests[1] || len(problems) > 0 {
		w.fail("a replica that restored snapshots differs from one that replayed the log: %q", problems)
	}
}

// checkCannotRun asks for the reason that a job waits, which scans every node, and so
// is the slow twin of the index and the sleep.
func (o *oracle) checkCannotRun(state *fsm.State, job *structs.Job) {
	if job.Live() > 0 || job.Closed() {
		o.w.fail("job %d never ends: %+v", job.ID, job.Tasks)
	}
	if o.w.quorum.leader.planner.Outlook().Explain(state, job, o.w.wall()) == "" {
		o.w.fail("job %d waits, though it could run: %+v", job.ID, job.Tasks)
	}
}
