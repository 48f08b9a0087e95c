package uploads

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

// A tail's file is a heap of chunks, each of which knows its place in the log. So
// copies that have each missed something can be joined, and nothing needs an order.

// AddTails takes the newest output of a node's attempts. Every server is given it, so
// that it outlasts this leader, but none waits for its disk until the attempt has ended.
func (s *Store) AddTails(ctx context.Context, node structs.NodeID, sent []wire.Tail) error {
	state := s.node.Feed().State()
	additions := map[item][]byte{}
	for _, tail := range sent {
		alloc := state.Attempt(tail.Instance, tail.Attempt)
		if alloc != nil && alloc.Node == node && (!alloc.State.Final() || keepsTail(alloc)) {
			additions[tailOf(state, alloc)] = view.ParseTail(tail.Chunks).Encode()
		}
	}
	if err := s.disk.jot(ctx, additions); err != nil {
		return err
	}
	s.relay.add(additions, s.passOn)
	// The report of an attempt's end may have overtaken its last output.
	state = s.node.Feed().State()
	for i := range additions {
		if alloc := i.attempt(state); alloc != nil && keepsTail(alloc) {
			s.keep(ctx, i)
		}
	}
	return nil
}

// passOn gives additions to the other servers. One that misses some has a gap, which
// the others' copies fill.
func (s *Store) passOn(additions map[item][]byte) {
	ctx, cancel := context.WithTimeout(s.ctx, askTimeout)
	defer cancel()
	var sending sync.WaitGroup
	for _, to := range s.servers() {
		if !to.Self {
			sending.Go(func() { _ = to.jot(ctx, additions) })
		}
	}
	sending.Wait()
}

// relay gathers what comes while a batch is under way into the next.
type relay struct {
	mu      sync.Mutex
	waiting map[item][]byte
	bytes   int
	busy    bool
}

// maxRelayBytes bounds what a server that has hung can make the leader hold.
const maxRelayBytes = 64 << 20

func (r *relay) add(additions map[item][]byte, send func(map[item][]byte)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes > maxRelayBytes {
		return
	}
	if r.waiting == nil {
		r.waiting = map[item][]byte{}
	}
	for i, data := range additions {
		r.waiting[i], r.bytes = append(r.waiting[i], data...), r.bytes+len(data)
	}
	if !r.busy {
		r.busy = true
		go func() {
			for batch := r.take(); len(batch) > 0; batch = r.take() {
				send(batch)
			}
		}()
	}
}

func (r *relay) take() map[item][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch := r.waiting
	r.waiting, r.bytes, r.busy = nil, 0, len(batch) > 0
	return batch
}

// Tail returns the last output that the servers have of an attempt, if any.
func (s *Store) Tail(ctx context.Context, state *fsm.State, alloc *structs.Allocation) view.LogTail {
	return s.gather(ctx, tailOf(state, alloc))
}

// gather joins the copies of the servers that answer.
func (s *Store) gather(ctx context.Context, i item) view.LogTail {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	servers := s.servers()
	copies := make([][]byte, len(servers))
	var reading sync.WaitGroup
	for n, from := range servers {
		reading.Go(func() {
			if content, err := from.read(ctx, i); err == nil {
				defer content.Close()
				copies[n], _ = io.ReadAll(content) // a part is still of use
			}
		})
	}
	reading.Wait()
	return view.ParseTail(copies...)
}

// keep puts a tail on the disks of a majority.
func (s *Store) keep(ctx context.Context, i item) {
	tail := s.gather(ctx, i).Encode()
	if len(tail) == 0 {
		return
	}
	err := s.onMajority(ctx, func(to server) error {
		ctx, cancel := context.WithTimeout(s.ctx, askTimeout)
		defer cancel()
		return to.write(ctx, i, bytes.NewReader(tail))
	})
	if err != nil && ctx.Err() == nil {
		s.logger.Warn("the end of an attempt's log is not on a majority of the servers", "file", i, "error", err)
	}
}

// maxKeeping bounds the tails that are being synced, which shares a disk with the log.
const maxKeeping = 4

// settleTails keeps or drops each attempt's tail as the attempt ends. What it misses
// in a gap is left to repair.
func (s *Store) settleTails() {
	var keeping errgroup.Group
	keeping.SetLimit(maxKeeping)
	defer keeping.Wait() //nolint:errcheck // none fails
	for watcher, _ := s.node.Feed().Watch(); ; {
		select {
		case <-watcher.Ready():
		case <-s.ctx.Done():
			return
		}
		state, changes, _ := watcher.Next()
		for _, change := range changes {
			for _, alloc := range change.Allocations {
				switch {
				case !alloc.State.Final() || state.Ledger(alloc.Node).Node.Simulated:
				case !keepsTail(alloc):
					_ = os.Remove(s.disk.path(tailOf(state, alloc))) // most have none
				case s.node.Term() != nil:
					keeping.Go(func() error { s.keep(s.ctx, tailOf(state, alloc)); return nil })
				}
			}
		}
	}
}
