package consensus

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// ErrNotLeader means that a term is over. A command that got it may have been
// committed all the same, so a retry needs an idempotency key.
var ErrNotLeader = errors.New("this server is not the leader")

const (
	// maxEntryBytes keeps one entry from holding up replication. A command that is
	// larger has an entry to itself.
	maxEntryBytes = raft.SuggestedMaxDataSize
	// maxInFlight lets one entry be written while the one before is applied. With
	// more, commands would spread over more entries, and each entry costs an fsync.
	maxInFlight = 2
)

// Term is one spell of this server's leadership. It begins once the feed shows all
// that earlier leaders committed.
type Term struct {
	node   *Node
	number uint64 // Raft's
	ctx    context.Context
	end    context.CancelFunc

	mu      sync.Mutex
	waiting []*batch
	round   chan struct{} // closed when the next round of Verify succeeds; nil until one is wanted

	submitted, asked chan struct{}
}

// batch is one entry, and who waits for each of its commands.
type batch struct {
	data   []byte
	done   []func(fsm.Result, error)
	future raft.ApplyFuture
}

func newTerm(ctx context.Context, node *Node, number uint64) *Term {
	t := &Term{node: node, number: number, submitted: make(chan struct{}, 1), asked: make(chan struct{}, 1)}
	t.ctx, t.end = context.WithCancel(ctx)
	return t
}

// Context ends when the term does.
func (t *Term) Context() context.Context { return t.ctx }

// Done is closed when the term is over.
func (t *Term) Done() <-chan struct{} { return t.ctx.Done() }

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Submit queues a command, and never blocks. Commands commit in the order they
// were submitted, and only in this Raft term.
//
// If done is not nil it is called once, on another goroutine, after the feed shows
// the result. It holds up the commands behind it, so it must not block.
func (t *Term) Submit(command fsm.Command, done func(fsm.Result, error)) {
	if command.Time == 0 {
		command.Time = structs.Now()
	}
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	var err error
	if *buffer, err = fsm.AppendCommand((*buffer)[:0], command); err == nil {
		err = t.enqueue(*buffer, done)
	}
	if err != nil && done != nil {
		go done(fsm.Result{}, err)
	}
}

// Propose submits a command and waits for it. The error is Raft's or the
// context's; the state machine's refusal is in the result.
func (t *Term) Propose(ctx context.Context, command fsm.Command) (fsm.Result, error) {
	type answer struct {
		result fsm.Result
		err    error
	}
	answered := make(chan answer, 1)
	t.Submit(command, func(result fsm.Result, err error) { answered <- answer{result, err} })
	select {
	case a := <-answered:
		return a.result, a.err
	case <-ctx.Done():
		return fsm.Result{}, ctx.Err()
	}
}

func (t *Term) enqueue(command []byte, done func(fsm.Result, error)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return ErrNotLeader
	}
	if n := len(t.waiting); n == 0 || len(t.waiting[n-1].data)+len(command) > maxEntryBytes {
		t.waiting = append(t.waiting, &batch{data: entryHeader(t.node.feed.State().Format(), t.number)})
		nudge(t.submitted)
	}
	last := t.waiting[len(t.waiting)-1]
	last.data = append(last.data, command...)
	last.done = append(last.done, done)
	return nil
}

// take returns the oldest waiting batch, or nil if there is none.
func (t *Term) take() *batch {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		return nil
	}
	oldest := t.waiting[0]
	t.waiting[0] = nil
	t.waiting = t.waiting[1:]
	return oldest
}

// commit sends batches to Raft until the term is over, and returns when every
// command has its answer. There is no timer: a command that finds a free slot goes
// at once, and those that do not make the next batch.
func (t *Term) commit() {
	slots := make(chan struct{}, maxInFlight)
	sent := make(chan *batch, maxInFlight)
	var answering sync.WaitGroup
	answering.Go(func() {
		for b := range sent {
			results, err := b.outcome()
			if err != nil {
				t.end()
			}
			b.answer(results, err)
			<-slots
		}
	})
	for {
		slots <- struct{}{}
		b := t.await()
		if b == nil {
			break
		}
		b.future = t.node.raft.Apply(b.data, 0)
		sent <- b
	}
	close(sent)
	answering.Wait()
	for b := t.take(); b != nil; b = t.take() {
		b.answer(nil, ErrNotLeader)
	}
}

// await returns the next batch, or nil once the term is over.
func (t *Term) await() *batch {
	for t.ctx.Err() == nil {
		if b := t.take(); b != nil {
			return b
		}
		select {
		case <-t.submitted:
		case <-t.Done():
		}
	}
	return nil
}

func (b *batch) outcome() ([]fsm.Result, error) {
	if err := b.future.Error(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotLeader, err)
	}
	if err, failed := b.future.Response().(error); failed {
		return nil, err
	}
	return b.future.Response().([]fsm.Result), nil
}

func (b *batch) answer(results []fsm.Result, err error) {
	for i, done := range b.done {
		switch {
		case done == nil:
		case err != nil:
			done(fsm.Result{}, err)
		default:
			done(results[i], nil)
		}
	}
}
