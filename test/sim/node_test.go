package sim

import (
	"fmt"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/simulated"
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/dispatch"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/fleet"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/wire"
)

// node is a machine, and the agent that comes and goes on it.
type node struct {
	w       *world
	profile structs.NodeProfile
	machine simulated.Core
	agent   *agent.Agent // nil while it is dead
	link    *link
	alarm   alarm

	// Until cutUntil, what it sends or is sent is lost, or only one of the two.
	cutUntil       structs.Uptime
	cutUp, cutDown bool
	// troubled is set once anything has happened that may cost it its lease.
	troubled bool
}

func newNode(w *world, i int) *node {
	shape := fleet.Shape{
		CPUs: pick(w, 4, 8, 32), Memory: pick(w, 8*structs.GiB, 64*structs.GiB),
		GPUs: pick(w, 0, 2, 4), GPUModel: pick(w, "A100", "H100"), NUMANodes: pick(w, 1, 2),
	}
	n := &node{w: w, profile: shape.Profile(fmt.Sprint("n", i))}
	n.profile.Labels = map[string]string{"rack": pick(w, "r1", "r2")}
	n.machine.Boot = dawn
	n.alarm.ring = n.step
	n.startAgent()
	return n
}

func (n *node) id() structs.AgentID { return structs.AgentID(n.profile.Name) }

func (n *node) startAgent() {
	if n.agent == nil {
		n.machine.Advance(n.w.now)
		n.w.oracle.saw(n, n.machine.News().Runs)
		n.agent = agent.New(n.profile, agent.News{Runs: n.machine.Runs()})
		n.dial()
	}
}

func (n *node) killAgent() {
	if l := n.link; l != nil {
		n.link = nil
		l.hangUp()
	}
	n.agent = nil
}

// step lets the machine and the agent answer each other until both are quiet.
func (n *node) step() {
	w := n.w
	for {
		n.machine.Advance(w.now)
		news := n.machine.News()
		w.oracle.saw(n, news.Runs)
		if n.agent == nil {
			n.alarm.set(w, n.machine.WakeAt())
			return
		}
		n.agent.Observe(news)
		effects := n.agent.Step(w.now)
		if effects.Up != nil {
			n.link.sendUp(effects.Up)
		}
		if effects.Redial {
			n.disconnect(n.link)
		}
		if effects.Orders == nil {
			wakeAt := n.machine.WakeAt()
			if wakeAt == 0 || effects.WakeAt != 0 && effects.WakeAt < wakeAt {
				wakeAt = effects.WakeAt
			}
			n.alarm.set(w, wakeAt)
			return
		}
		w.oracle.ordered(n, effects.Orders)
		n.machine.Do(w.now, *effects.Orders)
	}
}

// dial keeps trying until the agent has a link, or dies.
func (n *node) dial() {
	w, dialling := n.w, n.agent
	wanted := func() bool { return n.agent == dialling && n.link == nil }
	w.after(w.upTo(structs.Second), func() {
		if !wanted() {
			return
		}
		n.dial()
		leader := w.quorum.leader
		if leader == nil || w.now < n.cutUntil {
			return
		}
		greet := func(id structs.NodeID) {
			if wanted() {
				n.connect(leader, id)
			}
		}
		if id := dispatch.Registered(leader.state, n.id(), &n.profile); id != 0 {
			greet(id)
			return
		}
		leader.propose(fsm.Command{Op: &fsm.RegisterNode{Agent: n.id(), Profile: n.profile}}, func(result fsm.Result) {
			w.must(result.Err)
			greet(result.Node)
		})
	})
}

func (n *node) connect(leader *leader, id structs.NodeID) {
	n.w.tell("%s connects", n.profile.Name)
	l := &link{node: n, id: id, leader: leader}
	n.link = l
	n.agent.Connected(n.w.now, wire.Greeting{Node: id, Epoch: leader.state.Cluster().Epoch, Lease: lease})
	l.up.deliver(n.w, leader.during(func() { leader.handle(func(core *dispatch.Core) { core.Attach(id, n.id(), l) }) }))
	n.step()
}

func (n *node) disconnect(l *link) {
	if n.link == l {
		n.link = nil
		l.hangUp()
		n.agent.Disconnected()
		n.dial()
	}
}

// link is a connection. Once a direction has lost a message, it loses all the rest.
type link struct {
	*node
	id               structs.NodeID
	leader           *leader
	up, down         pipe
	upDead, downDead bool
}

// carry copies a message through its encoding.
func carry[M any](w *world, message *M) *M {
	encoded, err := format.Append(nil, message)
	w.must(err)
	copied := new(M)
	_, err = format.Unmarshal(encoded, copied)
	w.must(err)
	return copied
}

func (l *link) toLeader(event func(*dispatch.Core)) {
	if l.upDead = l.upDead || l.cutUp && l.w.now < l.cutUntil; !l.upDead {
		l.up.deliver(l.w, l.leader.during(func() { l.leader.handle(event) }))
	}
}

func (l *link) toNode(do func()) {
	if l.downDead = l.downDead || l.cutDown && l.w.now < l.cutUntil; !l.downDead {
		l.down.deliver(l.w, func() {
			if l.link == l {
				do()
				l.step()
			}
		})
	}
}

func (l *link) sendUp(up *wire.Up) {
	up = carry(l.w, up)
	l.toLeader(func(core *dispatch.Core) {
		if up.Heartbeat != nil {
			core.Heartbeat(l.w.now, l.id, l, up.Heartbeat.Sent)
		}
		if report := dispatch.Report(l.id, up); report != nil {
			l.leader.propose(fsm.Command{Op: report}, nil)
		}
	})
}

func (l *link) hangUp() { l.toLeader(func(core *dispatch.Core) { core.Detach(l.id, l) }) }

// Send and Close are the leader's end.
func (l *link) Send(down *wire.Down) {
	down = carry(l.w, down)
	l.toNode(func() { l.agent.Receive(l.w.now, down) })
}

func (l *link) Close() { l.toNode(func() { l.disconnect(l) }) }
