package consensus

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs/view"
)

const (
	// catchUpTimeout is how long a replica may take to reach a checkpoint.
	catchUpTimeout = 20 * time.Second
	// examineTimeout adds the time to go through the largest state.
	examineTimeout = 2 * time.Minute
)

// Check commits a checkpoint, has every server recount its state at that point, and
// compares them. A server that does not answer is a problem too.
func (t *Term) Check(ctx context.Context) (view.Check, error) {
	result, err := t.Propose(ctx, fsm.Command{Op: &fsm.Checkpoint{}})
	if err != nil {
		return view.Check{}, err
	}
	n := t.node
	check := view.Check{OK: true}
	if state := n.feed.State().Checkpoint(result.Checkpoint); state != nil {
		check.Index = state.Index()
	}
	seats := n.seats()
	check.Replicas = make([]view.Replica, len(seats))
	var asking sync.WaitGroup
	for i, seat := range seats {
		asking.Go(func() { check.Replicas[i] = n.replicaAt(ctx, seat, result.Checkpoint) })
	}
	asking.Wait()

	own := check.Replicas[slices.IndexFunc(seats, func(seat raft.Server) bool { return seat.ID == n.id })]
	for i := range check.Replicas {
		replica := &check.Replicas[i]
		if replica.Digest != "" && replica.Digest != own.Digest {
			replica.Problems = append(replica.Problems, "its state differs from the leader's")
		}
		check.OK = check.OK && len(replica.Problems) == 0
	}
	slices.SortFunc(check.Replicas, func(a, b view.Replica) int { return strings.Compare(a.Server, b.Server) })
	return check, ctx.Err()
}

func (n *Node) replicaAt(ctx context.Context, seat raft.Server, checkpoint uint64) view.Replica {
	if seat.ID == n.id {
		return n.examine(ctx, checkpoint)
	}
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	replica := view.Replica{Server: n.describe(seat).Name}
	if err := n.peers.ask(ctx, seat.ID, fmt.Sprintf("/checkpoints/%d", checkpoint), &replica); err != nil {
		replica.Problems = []string{fmt.Sprintf("it did not answer: %v", err)}
	}
	return replica
}

// examine recounts and digests this server's state at a checkpoint.
func (n *Node) examine(ctx context.Context, checkpoint uint64) view.Replica {
	replica := view.Replica{Server: n.config.Name}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	state, err := n.feed.Await(ctx, func(s *fsm.State) bool { return s.LastCheckpoint() >= checkpoint })
	if err == nil {
		state = state.Checkpoint(checkpoint)
	}
	if state == nil {
		replica.Problems = []string{"it is still catching up with the leader: check again"}
		return replica
	}
	replica.Problems = state.Recount()
	if replica.Digest, err = state.Digest(); err != nil {
		replica.Problems = append(replica.Problems, err.Error())
	}
	return replica
}
