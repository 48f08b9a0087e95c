// Package client is the agent on a machine. It keeps a connection to the leader,
// and runs package agent's core between that and a [Machine].
package client

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

// Config describes a client.
type Config struct {
	Identity *identity.Client
	// Machines each become a node: one real one, or any number of simulated ones.
	Machines []Machine
	Logger   *slog.Logger
	// Joined, if set, is called once, when every node has been registered.
	Joined func()
}

// Run serves until ctx ends, which is no error, or until a node cannot go on. It
// leaves tasks running.
func Run(ctx context.Context, config Config) error {
	d := newDialer(config.Identity, config.Logger)
	var joined atomic.Int64
	nodes, ctx := errgroup.WithContext(ctx)
	for _, machine := range config.Machines {
		n := &node{machine: machine, dialer: d, events: make(chan event, eventBacklog), uplink: newUplink()}
		n.joined = func() {
			if joined.Add(1) == int64(len(config.Machines)) && config.Joined != nil {
				config.Joined()
			}
		}
		nodes.Go(func() error { return n.run(ctx) })
	}
	return nodes.Wait()
}

// node is the loop around one agent.
type node struct {
	machine Machine
	dialer  *dialer
	joined  func()
	events  chan event
	uplink  *uplink
	tails   *tails // nil unless the machine has Files

	// Only the loop touches these.
	agent   *agent.Agent
	link    *link // nil between connections
	refusal *refusal
	access  *agent.Access // as of the last connection
}

// event is something for the loop to do.
type event func()

// eventBacklog lets updates that arrive together be taken as one batch.
const eventBacklog = 16

func (n *node) post(ctx context.Context, e event) {
	select {
	case n.events <- e:
	case <-ctx.Done():
	}
}

func (n *node) run(ctx context.Context) error {
	first, err := n.machine.News()
	if err != nil {
		return err
	}
	n.agent = agent.New(n.machine.Profile(), first)
	if files, has := n.machine.(Files); has {
		files.FetchFrom(n.uplink.fetch)
		n.tails = newTails()
		go n.tails.run(ctx, files, n.uplink)
	}
	go n.stayConnected(ctx)

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-alarm.C:
		case <-n.machine.Wake():
		case e := <-n.events:
			e()
		}
		for range len(n.events) {
			(<-n.events)()
		}
		news, err := n.machine.News()
		if err != nil {
			return err
		}
		n.agent.Observe(news)
		n.step(alarm)
		if n.refusal != nil && (!n.refusal.removed || n.agent.Idle()) {
			return n.refusal
		}
	}
}

func (n *node) step(alarm *time.Timer) {
	now := n.machine.Uptime()
	effects := n.agent.Step(now)
	if effects.Orders != nil {
		for i := range effects.Orders.Start {
			effects.Orders.Start[i].Access = n.access
		}
		n.machine.Do(*effects.Orders)
	}
	if effects.Up != nil && n.link != nil {
		if n.tails != nil {
			n.tails.notice(n.link.greeting.Epoch, effects.Up.Statuses)
		}
		n.link.outbox.Send(effects.Up)
	}
	if effects.Redial && n.link != nil {
		n.link.hangUp(errors.New("the leader has stopped answering"))
	}
	if alarm.Stop(); effects.WakeAt != 0 {
		alarm.Reset(effects.WakeAt.Sub(now).Std())
	}
}

// stayConnected follows the leader, and passes what it says to the loop.
func (n *node) stayConnected(ctx context.Context) {
	for first := true; ; first = false {
		l, err := n.dialer.connect(ctx, n.machine.Profile())
		if refused, ok := errors.AsType[*refusal](err); ok {
			n.post(ctx, func() {
				if n.refusal = refused; refused.removed {
					n.agent.Dismiss()
				}
			})
		}
		if err != nil {
			return
		}
		n.post(ctx, func() {
			n.link = l
			n.access = &agent.Access{Servers: l.greeting.Servers, CA: n.dialer.identity.CA(), Node: l.greeting.Node, Key: l.greeting.TaskKey}
			n.agent.Connected(n.machine.Uptime(), l.greeting)
		})
		n.uplink.set(l)
		if first {
			n.joined()
		}
		go l.answerRequests(n.machine)
		err = l.receive(func(down *wire.Down) {
			n.dialer.remember(down.Servers)
			if n.tails != nil && down.Update != nil {
				n.tails.update(l.greeting.Epoch, down.Update)
			}
			n.post(ctx, func() { n.agent.Receive(n.machine.Uptime(), down) })
		})
		n.post(ctx, func() {
			n.link = nil
			n.agent.Disconnected()
		})
		n.dialer.lost(ctx, l, err)
	}
}
