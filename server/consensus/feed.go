package consensus

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/fsm"
)

// The feed keeps this many entries' changes, or fewer if together they name more
// than this many records. A watcher that is further behind does better to start
// again from the state.
const (
	maxFeedEntries = 4096
	maxFeedRecords = 1 << 20
)

// Feed is the newest state, and the changes that led to it. Publishing never
// waits for a watcher.
type Feed struct {
	state atomic.Pointer[fsm.State]

	mu sync.Mutex
	// The ring holds the changes numbered from first up to, but without, next.
	ring        [maxFeedEntries]*fsm.Changes
	first, next uint64
	records     int
	published   chan struct{} // closed and replaced by each publication
}

func newFeed(state *fsm.State) *Feed {
	f := &Feed{published: make(chan struct{})}
	f.state.Store(state)
	return f
}

// State returns the newest state that this server has applied.
func (f *Feed) State() *fsm.State { return f.state.Load() }

// Watch returns the newest state, and a watcher of all that follows it.
func (f *Feed) Watch() (*Watcher, *fsm.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &Watcher{feed: f, next: f.next}, f.State()
}

// Await returns the first state that it sees to satisfy a condition.
func (f *Feed) Await(ctx context.Context, holds func(*fsm.State) bool) (*fsm.State, error) {
	for {
		watcher, state := f.Watch()
		if holds(state) {
			return state, nil
		}
		select {
		case <-watcher.Ready():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (f *Feed) publish(state *fsm.State, changes []*fsm.Changes) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range changes {
		for f.next-f.first == maxFeedEntries || f.records > maxFeedRecords {
			f.dropOldest()
		}
		f.ring[f.next%maxFeedEntries] = c
		f.records += recordsIn(c)
		f.next++
	}
	f.announce(state)
}

// restart publishes a state that no changes lead to. Every watcher sees a gap.
func (f *Feed) restart(state *fsm.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.ring[:])
	f.next++
	f.first, f.records = f.next, 0
	f.announce(state)
}

func (f *Feed) dropOldest() {
	oldest := &f.ring[f.first%maxFeedEntries]
	f.records -= recordsIn(*oldest)
	*oldest = nil
	f.first++
}

func (f *Feed) announce(state *fsm.State) {
	f.state.Store(state)
	close(f.published)
	f.published = make(chan struct{})
}

func recordsIn(c *fsm.Changes) int { return len(c.Jobs) + len(c.Nodes) + len(c.Allocations) }

// Watcher is one reader's place in a feed. It needs no closing.
type Watcher struct {
	feed *Feed
	next uint64
}

var alreadyClosed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Ready returns a channel that is closed once there is something that Next has
// not returned. Call it again after each Next.
func (w *Watcher) Ready() <-chan struct{} {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	if w.next < w.feed.next {
		return alreadyClosed
	}
	return w.feed.published
}

// Next returns the newest state, and the changes that lead to it from the one
// before. It never blocks. After a gap there are no changes: start again from the
// state.
func (w *Watcher) Next() (state *fsm.State, changes []*fsm.Changes, gap bool) {
	f := w.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if gap = w.next < f.first; !gap {
		changes = make([]*fsm.Changes, 0, f.next-w.next)
		for i := w.next; i < f.next; i++ {
			changes = append(changes, f.ring[i%maxFeedEntries])
		}
	}
	w.next = f.next
	return f.State(), changes, gap
}
