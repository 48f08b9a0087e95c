package client

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

const (
	// tailPeriod is the mean pause between two rounds, and so about how much output goes
	// with a node. It starts once the leader has answered, so a busy one is asked less.
	tailPeriod = 3 * time.Second
	// maxTailsBytes keeps one request from holding up the connection's heartbeats.
	maxTailsBytes = 1 << 20
)

// tails sends the servers the newest output of a node's attempts, so that it outlasts
// the node. Only what is new travels.
type tails struct {
	failed chan struct{} // has a value after an attempt has gone wrong

	mu       sync.Mutex
	attempts map[agent.Key]*tailed
}

type tailed struct {
	structs.Instance
	attempt int
	failed  bool // so its last output is sent even once it is removed
	removed bool

	sent int64 // the offset that the leader has; only the sender touches it
}

func newTails() *tails {
	return &tails{failed: make(chan struct{}, 1), attempts: map[agent.Key]*tailed{}}
}

// update follows the node's assignments.
func (t *tails) update(epoch structs.Epoch, update *wire.Update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if update.Full {
		for _, a := range t.attempts {
			a.removed = true
		}
	}
	for _, assigned := range update.Assigned {
		if a := t.attempts[agent.Key{Epoch: epoch, Alloc: assigned.ID}]; a != nil {
			a.removed = false
		} else {
			t.attempts[agent.Key{Epoch: epoch, Alloc: assigned.ID}] = &tailed{Instance: assigned.Instance, attempt: assigned.Attempt}
		}
	}
	for _, id := range update.Removed {
		if a := t.attempts[agent.Key{Epoch: epoch, Alloc: id}]; a != nil {
			a.removed = true
		}
	}
}

// notice has the output of the attempts that went wrong sent at once.
func (t *tails) notice(epoch structs.Epoch, statuses []structs.AllocStatus) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, status := range statuses {
		a, end := t.attempts[agent.Key{Epoch: epoch, Alloc: status.ID}], status.Outcome
		if a != nil && end != nil && (end.State == structs.AllocFailed || end.State.Interrupted()) {
			a.failed = true
			select {
			case t.failed <- struct{}{}:
			default:
			}
		}
	}
}

// due lists the attempts to look at, and forgets those that nobody will ask about.
func (t *tails) due(onlyFailed bool) (due, last map[agent.Key]*tailed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	due, last = map[agent.Key]*tailed{}, map[agent.Key]*tailed{}
	for key, a := range t.attempts {
		switch {
		case a.failed:
			due[key], last[key] = a, a
		case a.removed:
			delete(t.attempts, key)
		case !onlyFailed:
			due[key] = a
		}
	}
	return due, last
}

func (t *tails) run(ctx context.Context, files Files, leader *uplink) {
	round := time.NewTimer(tailPeriod)
	defer round.Stop()
	for {
		onlyFailed := false
		select {
		case <-ctx.Done():
			return
		case <-t.failed:
			onlyFailed = true
		case <-round.C:
		}
		l, err := leader.await(ctx)
		if err != nil {
			return
		}
		if due, last := t.due(onlyFailed); sendTails(l, files, due) == nil {
			t.mu.Lock()
			for key := range last {
				delete(t.attempts, key)
			}
			t.mu.Unlock()
		}
		if !onlyFailed {
			round.Reset(tailPeriod/2 + rand.N(tailPeriod))
		}
	}
}

// sendTails sends what is new in some attempts' logs. What a failure leaves unsent goes
// in the next round.
func sendTails(l *link, files Files, due map[agent.Key]*tailed) error {
	var batch []wire.Tail
	reached, size := map[*tailed]int64{}, 0
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		answer, err := wire.Ask(l.ctx, l.session, wire.Request{Tails: batch})
		if err != nil {
			return err
		}
		for a, offset := range reached {
			a.sent = offset
		}
		batch, size = nil, 0
		return answer.Close()
	}
	for key, a := range due {
		tail := files.Tail(key, a.sent)
		if key.Epoch != l.greeting.Epoch || len(tail) == 0 {
			continue
		}
		chunks := tail.Encode()
		batch, reached[a] = append(batch, wire.Tail{Instance: a.Instance, Attempt: a.attempt, Chunks: chunks}), tail[len(tail)-1].Next
		if size += len(chunks); size >= maxTailsBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
