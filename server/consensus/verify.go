package consensus

import (
	"context"

	"github.com/hashicorp/raft"
)

// Verify returns nil once a quorum has confirmed, after the call began, that there
// is no later leader. It writes nothing, and concurrent calls share a round.
func (t *Term) Verify(ctx context.Context) error {
	t.mu.Lock()
	if t.round == nil {
		t.round = make(chan struct{})
		nudge(t.asked)
	}
	confirmed := t.round
	t.mu.Unlock()
	select {
	case <-confirmed:
		return nil
	case <-t.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}

// verify runs rounds, one at a time, until the term is over.
func (t *Term) verify() {
	for {
		select {
		case <-t.Done():
			return
		case <-t.asked:
		}
		t.mu.Lock()
		confirmed := t.round
		t.round = nil
		t.mu.Unlock()
		// Without a quorum, Raft soon ends the term.
		for !t.quorumAgrees() {
			if !pause(t.ctx, heartbeatTimeout/10) {
				return
			}
		}
		close(confirmed)
	}
}

// quorumAgrees asks the voters for their terms. Raft's VerifyLeader will not do
// for leases: it counts servers that have no vote, and answers to heartbeats that
// were sent before it was called.
func (t *Term) quorumAgrees() bool {
	n := t.node
	voters := n.voters()
	answers := make(chan bool, len(voters))
	for _, voter := range voters {
		if voter.ID == n.id {
			answers <- n.raft.CurrentTerm() == t.number && n.raft.State() == raft.Leader
			continue
		}
		go func() {
			status, err := n.peers.status(t.ctx, voter.ID)
			answers <- err == nil && status.Term == t.number
		}()
	}
	agreed := 0
	for range voters {
		if <-answers {
			agreed++
		}
		if agreed > len(voters)/2 {
			return t.ctx.Err() == nil
		}
	}
	return false
}
