package consensus

import (
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/fsm"
)

// replica applies Raft's log to the state machine, and publishes the outcome.
// Raft calls it from one goroutine.
type replica struct {
	machine *fsm.Machine
	feed    *Feed
	growth  *growth
	// halt is told why the replica cannot go on. From then on it applies nothing
	// and saves nothing: to pass over an entry would make it differ from the others.
	halt         func(error)
	broken       error
	reconfigured func()
}

var _ raft.BatchingFSM = (*replica)(nil)

// Apply implements [raft.FSM].
func (r *replica) Apply(log *raft.Log) any { return r.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch answers each entry of commands with a []fsm.Result or an error.
func (r *replica) ApplyBatch(logs []*raft.Log) []any {
	answers := make([]any, len(logs))
	changes := make([]*fsm.Changes, 0, len(logs))
	for i, log := range logs {
		if log.Type == raft.LogConfiguration {
			r.reconfigured()
			continue
		}
		r.growth.add(len(log.Data))
		results, changed, err := r.apply(log)
		if err != nil {
			answers[i] = err
			continue
		}
		answers[i], changes = results, append(changes, changed)
	}
	if len(changes) > 0 {
		r.feed.publish(r.machine.Snapshot(), changes)
	}
	return answers
}

func (r *replica) apply(log *raft.Log) ([]fsm.Result, *fsm.Changes, error) {
	if r.broken != nil {
		return nil, nil, r.broken
	}
	term, commands, err := decodeEntry(log.Data)
	if err != nil {
		return nil, nil, r.breakDown(fmt.Errorf("cannot apply Raft entry %d: %w", log.Index, err))
	}
	// Its proposer lost the leadership and won it back before the entry reached
	// Raft, so it was decided on a state that others have changed since.
	if term != log.Term {
		return nil, nil, ErrNotLeader
	}
	results, changes := r.machine.Apply(log.Index, commands...)
	return results, changes, nil
}

func (r *replica) breakDown(err error) error {
	r.broken = err
	r.halt(err)
	return err
}

// Snapshot implements [raft.FSM].
func (r *replica) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{r.feed.State()}, r.broken
}

// Restore implements [raft.FSM].
func (r *replica) Restore(source io.ReadCloser) error {
	if err := r.machine.Restore(source); err != nil {
		return r.breakDown(fmt.Errorf("cannot restore a snapshot: %w", err))
	}
	r.feed.restart(r.machine.Snapshot())
	r.reconfigured()
	return nil
}

type snapshot struct{ state *fsm.State }

func (s snapshot) Persist(sink raft.SnapshotSink) error { return s.state.Save(sink) }
func (snapshot) Release()                               {}
