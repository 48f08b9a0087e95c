package consensus

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/fsm"
)

// holdUp keeps every slot taken until release is called.
func holdUp(term *Term) (release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	term.Submit(addUser("first"), func(fsm.Result, error) {
		close(held)
		<-released
	})
	<-held
	return func() { close(released) }
}

func TestWaitingCommandsShareAnEntryAndKeepTheirOrder(t *testing.T) {
	node, term := alone(t)
	release := holdUp(term)
	before := node.Feed().State().Index()

	const commands = 2000
	var answered sync.WaitGroup
	answered.Add(commands)
	next := 0
	for i := range commands {
		name := fmt.Sprint("u", i/2) // the second of each pair is refused
		term.Submit(addUser(name), func(result fsm.Result, err error) {
			defer answered.Done()
			if err != nil || next != i || errors.Is(result.Err, fsm.ErrConflict) != (i%2 == 1) {
				t.Errorf("answer %d is for command %d: %v, %v", next, i, result.Err, err)
			}
			if node.Feed().State().User(name) == nil {
				t.Errorf("command %d was answered before the feed had it", i)
			}
			next++
		})
	}
	release()
	answered.Wait()
	if entries := node.Feed().State().Index() - before; entries > maxInFlight {
		t.Errorf("%d waiting commands took %d entries", commands, entries)
	}
}

func TestEntriesAreBounded(t *testing.T) {
	node, term := alone(t)
	release := holdUp(term)
	for range 20 {
		term.Submit(addUser(strings.Repeat("x", maxEntryBytes/10)), nil)
	}
	release()
	must(term.Propose(t.Context(), addUser("last")))
	for index := uint64(1); index <= node.raft.LastIndex(); index++ {
		var entry raft.Log
		if err := node.store.logs.GetLog(index, &entry); err != nil || len(entry.Data) > maxEntryBytes {
			t.Errorf("entry %d has %d bytes: %v", index, len(entry.Data), err)
		}
	}
	if result := must(term.Propose(t.Context(), addUser(strings.Repeat("x", maxEntryBytes)))); !errors.Is(result.Err, fsm.ErrInvalid) {
		t.Errorf("a command larger than an entry did not reach the state machine: %v", result.Err)
	}
}

func TestEveryCommandIsAnsweredWhenTheServerCloses(t *testing.T) {
	node, term := alone(t)
	release := holdUp(term)
	const commands = 50
	answers := make(chan error, commands)
	for range commands {
		term.Submit(addUser(strings.Repeat("x", maxEntryBytes/10)), func(_ fsm.Result, err error) { answers <- err })
	}
	go func() {
		<-term.Done()
		release()
	}()
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	if len(answers) != commands {
		t.Errorf("%d of %d commands were answered", len(answers), commands)
	}
	if _, err := term.Propose(t.Context(), addUser("late")); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a write after the term: %v", err)
	}
	if err := term.Verify(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a confirmation after the term: %v", err)
	}
}

func TestAnEntryOfAnotherTermIsSkippedEverywhere(t *testing.T) {
	c := newCluster(t, 3, 0)
	c.withTerm(func(term *Term) error {
		stale := must(fsm.AppendCommand(entryHeader(1, term.number-1), addUser("stale")))
		b := &batch{future: term.node.raft.Apply(stale, 0)}
		if _, err := b.outcome(); !errors.Is(err, ErrNotLeader) {
			t.Errorf("its proposer was told %v", err)
		}
		return b.future.Error()
	})
	c.write("fresh")
	c.awaitUsers("fresh")
	for _, s := range c.servers {
		if s.Feed().State().User("stale") != nil {
			t.Errorf("%s applied it", s.config.Name)
		}
	}
}

func TestALeaderWithoutAQuorumConfirmsAndCommitsNothing(t *testing.T) {
	c := newCluster(t, 3, 0)
	c.crash(c.follower())
	c.withTerm(func(term *Term) error { return term.Verify(t.Context()) })

	leader, term := c.leader()
	for _, s := range c.up() {
		if s != leader {
			c.crash(s)
		}
	}
	proposed := make(chan error)
	term.Submit(addUser("alice"), func(_ fsm.Result, err error) { proposed <- err })
	if err := term.Verify(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Verify: %v", err)
	}
	if err := <-proposed; !errors.Is(err, ErrNotLeader) {
		t.Errorf("Submit: %v", err)
	}
	if leader.Term() != nil {
		t.Error("it still has a term")
	}
}
