package consensus

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"
)

// Term returns the current term if this server leads, and otherwise nil.
func (n *Node) Term() *Term {
	if term := n.term.Load(); term != nil && term.ctx.Err() == nil {
		return term
	}
	return nil
}

// Leader returns the leader's name and address. They are empty during an election,
// and until this server knows where the leader is.
func (n *Node) Leader() (name, address string) {
	// What Raft calls the leader's address is its id: see streams.
	_, id := n.raft.LeaderWithID()
	if id == "" {
		return "", ""
	}
	seat, _ := n.seat(id)
	leader := n.describe(raft.Server{ID: id, Address: seat.Address})
	return leader.Name, leader.Address
}

// WaitLeader waits until a server leads. It returns the term if that is this
// server, and otherwise the leader's address.
func (n *Node) WaitLeader(ctx context.Context) (term *Term, address string, err error) {
	for {
		changed := n.Changed()
		if term := n.Term(); term != nil {
			return term, "", nil
		}
		if _, address := n.Leader(); address != "" && address != n.config.Address {
			return nil, address, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, "", ctx.Err()
		}
	}
}

// Changed returns a channel that is closed at the next change of the leader, of
// this server's term or of the members. Take it before looking at those.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

func (n *Node) announce() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.changed = make(chan struct{})
}

// observe announces each change of leader.
func (n *Node) observe(ctx context.Context) {
	observations := make(chan raft.Observation, 1)
	n.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, wanted := o.Data.(raft.LeaderObservation)
		return wanted
	}))
	var logged raft.ServerID
	for {
		n.announce()
		if _, id := n.raft.LeaderWithID(); id != logged && id != "" {
			name, _ := n.Leader()
			n.config.Logger.Info("the cluster has a leader", "leader", name, "term", n.raft.CurrentTerm())
			logged = id
		}
		select {
		case <-observations:
		case <-ctx.Done():
			return
		}
	}
}

// followLeadership runs a Term for each election that this server wins.
func (n *Node) followLeadership(ctx context.Context) {
	leading := false
	for ctx.Err() == nil {
		termCtx, end := context.WithCancel(ctx)
		var term sync.WaitGroup
		if leading {
			term.Go(func() { n.lead(termCtx) })
		}
		// Raft drops news that is not read in time, so true may follow true.
		select {
		case leading = <-n.raft.LeaderCh():
		case <-ctx.Done():
		}
		end()
		term.Wait()
	}
}

func (n *Node) lead(ctx context.Context) {
	number := n.raft.CurrentTerm()
	if n.raft.Barrier(0).Error() != nil || n.raft.CurrentTerm() != number || ctx.Err() != nil {
		return
	}
	term := newTerm(ctx, n, number)
	var duties sync.WaitGroup
	duties.Go(term.commit)
	duties.Go(term.verify)
	if n.config.Prepare != nil {
		n.config.Prepare(term.ctx, term)
	}
	if n.gossip != nil {
		duties.Go(func() { n.steer(term.ctx) })
	}
	if n.config.Lead != nil {
		duties.Go(func() { n.config.Lead(term.ctx, term) })
	}
	n.term.Store(term)
	n.announce()
	<-term.Done()
	n.announce()
	duties.Wait()
}
