package dispatch

import (
	"context"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/structs"
)

// leader is the loop around one term's core.
type leader struct {
	term   *consensus.Term
	done   <-chan struct{}
	events chan event
}

// event is something for the loop to tell its core.
type event func(core *Core, now structs.Uptime)

// eventBacklog lets a fleet's heartbeats be taken in large batches.
const eventBacklog = 4096

func (l *leader) post(e event) {
	select {
	case l.events <- e:
	case <-l.done:
	}
}

// Lead serves nodes until ctx ends, as it must when the term does. Their
// connections end with it.
func (d *Dispatcher) Lead(ctx context.Context, term *consensus.Term) {
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	l := &leader{term: term, done: ctx.Done(), events: make(chan event, eventBacklog)}
	d.leading.Store(l)
	defer d.leading.CompareAndSwap(l, nil)

	began := time.Now()
	uptime := func() structs.Uptime { return structs.Uptime(time.Since(began)) }
	watcher, state := d.Feed.Watch()
	core := NewCore(uptime(), state)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		var events []event
		select {
		case <-ctx.Done():
			return
		case <-alarm.C:
		case <-watcher.Ready():
		case e := <-l.events:
			events = append(events, e)
		}
		for range len(l.events) {
			events = append(events, <-l.events)
		}
		// The state is read after the events, so it has whatever they speak of.
		now := uptime()
		if state, changes, gap := watcher.Next(); gap {
			core.Restart(now, state)
		} else {
			core.Observe(now, state, changes)
		}
		for _, e := range events {
			e(core, now)
		}
		effects := core.Step(now)
		d.carryOut(ctx, l, effects)
		alarm.Reset(effects.WakeAt.Sub(now).Std())
	}
}

func (d *Dispatcher) carryOut(ctx context.Context, l *leader, effects Effects) {
	for _, op := range effects.Contacts {
		l.term.Submit(fsm.Command{Op: op}, nil)
	}
	for _, id := range effects.Lose {
		d.Logger.Warn("a node's lease ran out", "node", d.Feed.State().Ledger(id).Node.Name)
		l.term.Submit(fsm.Command{Time: structs.Now(), Op: &fsm.LoseNode{Node: id}}, nil)
	}
	if effects.Confirm {
		go func() {
			// A confirmation fails only with the term.
			if l.term.Verify(ctx) == nil {
				l.post(func(core *Core, _ structs.Uptime) { core.Confirmed() })
			}
		}()
	}
}
