package dispatch

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

// helloTimeout is how long a client may hold a connection before it is greeted.
const helloTimeout = 30 * time.Second

// connection is a [Link] over the network.
type connection struct {
	process uint64
	session *yamux.Session
	outbox  *wire.Outbox
	hangUp  context.CancelFunc
	samples sync.Map // structs.AllocID -> structs.Usage
}

func (c *connection) Send(down *wire.Down) {
	if down.Update != nil {
		for _, id := range down.Update.Removed {
			c.samples.Delete(id)
		}
	}
	c.outbox.Send(down)
}

func (c *connection) Close() { c.hangUp() }

// Serve speaks the node protocol on conn, whose certificate named agent, until
// either side is done.
func (d *Dispatcher) Serve(ctx context.Context, conn net.Conn, agent structs.AgentID) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	impatient := time.AfterFunc(helloTimeout, hangUp)

	session, err := wire.ServerSession(conn)
	if err != nil {
		return
	}
	control, err := session.AcceptStream()
	if err != nil {
		return
	}
	var hello wire.Hello
	var greeting wire.Greeting
	l := d.leading.Load()
	if err := wire.Receive(control, &hello); err != nil {
		greeting.Refusal = err.Error()
	} else {
		greeting = d.greet(ctx, l, agent, &hello)
	}
	if greeting.Node != 0 {
		greeting.TaskKey = identity.NewTaskKey(d.Secret, greeting.Epoch, greeting.Node, agent)
	}
	if wire.Send(control, &greeting) != nil || greeting.Node == 0 {
		<-session.CloseChan() // closing first might cost the client the greeting
		return
	}
	impatient.Stop()

	c := &connection{process: hello.Process, session: session, hangUp: hangUp, outbox: wire.NewOutbox(control, func(error) { hangUp() })}
	go func() {
		select {
		case <-l.done:
			hangUp()
		case <-ctx.Done():
		}
	}()
	go d.answerRequests(ctx, session, greeting.Node)
	d.connections.Store(greeting.Node, c)
	defer d.connections.CompareAndDelete(greeting.Node, c)
	if servers := d.Servers(); !slices.Equal(servers, greeting.Servers) {
		c.Send(&wire.Down{Servers: servers})
	}
	l.post(func(core *Core, _ structs.Uptime) { core.Attach(greeting.Node, agent, c) })
	defer l.post(func(core *Core, _ structs.Uptime) { core.Detach(greeting.Node, c) })
	for {
		var up wire.Up
		if wire.Receive(control, &up) != nil {
			return
		}
		c.receive(l, greeting.Node, &up)
	}
}

// greet registers a node if this server leads, and otherwise says who does.
func (d *Dispatcher) greet(ctx context.Context, l *leader, agent structs.AgentID, hello *wire.Hello) wire.Greeting {
	profile, greeting := &hello.Profile, wire.Greeting{Servers: d.Servers()}
	if l == nil || l.term.Verify(ctx) != nil {
		greeting.Leader = d.Leader()
		return greeting
	}
	if d.hasTwin(hello) {
		greeting.Refusal = "another client is connected as node " + profile.Name + ": each machine needs a name and a data directory of its own"
		return greeting
	}
	state := d.Feed.State()
	greeting.Epoch, greeting.Lease = state.Cluster().Epoch, state.Cluster().NodeLease
	if greeting.Node = Registered(state, agent, profile); greeting.Node != 0 || greeting.Epoch == 0 {
		return greeting
	}
	result, err := l.term.Propose(ctx, fsm.Command{Time: structs.Now(), Op: &fsm.RegisterNode{Agent: agent, Profile: *profile}})
	switch {
	case err != nil:
	case result.Err != nil:
		known := state.LedgerNamed(profile.Name)
		greeting.Refusal, greeting.Removed = result.Err.Error(), known != nil && known.Node.Presence == structs.NodeRemoved
	default:
		greeting.Node = result.Node
		if !profile.Simulated {
			d.Logger.Info("a node is up", "node", profile.Name)
		}
	}
	return greeting
}

// twinPatience is shorter than a client's with the leader.
const twinPatience = time.Second

// hasTwin reports whether another process still answers for a node, as one on a cloned disk
// would. Both would run its tasks.
func (d *Dispatcher) hasTwin(hello *wire.Hello) bool {
	known := d.Feed.State().LedgerNamed(hello.Profile.Name)
	if known == nil {
		return false
	}
	other := d.connection(known.Node.ID)
	if other == nil || other.process == hello.Process {
		return false
	}
	answered := make(chan bool, 1)
	go func() {
		_, err := other.session.Ping()
		answered <- err == nil
	}()
	select {
	case alive := <-answered:
		return alive
	case <-time.After(twinPatience):
		return false
	}
}

func (c *connection) receive(l *leader, id structs.NodeID, up *wire.Up) {
	if up.Heartbeat != nil {
		l.post(func(core *Core, now structs.Uptime) { core.Heartbeat(now, id, c, up.Heartbeat.Sent) })
	}
	if report := Report(id, up); report != nil {
		l.term.Submit(fsm.Command{Time: structs.Now(), Op: report}, nil)
	}
	for _, sample := range up.Samples {
		c.samples.Store(sample.ID, sample.Usage)
	}
}
