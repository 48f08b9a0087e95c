package sim

import (
	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// mishap is something that happens to a cluster, and undoes itself or is undone by
// mend.
type mishap func(w *world, n *node)

// Restarts are promised to cost nothing, if they come one at a time.
var restarts = []mishap{electLeader, loseQuorum, restartAgent}

var faults = []mishap{electLeader, loseQuorum, restartAgent, killAgent, reboot, partition, drain, failGPU, shrink, changeQueues}

// victim is most often a node with something to lose.
func (w *world) victim() *node {
	if len(w.oracle.live) == 0 || w.chance(4) {
		return pick(w, w.nodes...)
	}
	return pick(w, w.oracle.live...).node
}

func electLeader(w *world, _ *node) {
	w.tell("the leader dies")
	w.quorum.elect(w.upTo(structs.Second))
}

func loseQuorum(w *world, _ *node) {
	outage := w.upTo(3 * lease)
	w.tell("the quorum is lost for %v", outage)
	w.quorum.elect(outage)
}

func restartAgent(w *world, n *node) { stopAgent(w, n, w.upTo(lease/2)) }

func killAgent(w *world, n *node) {
	n.troubled = true
	stopAgent(w, n, w.upTo(3*lease))
}

func stopAgent(w *world, n *node, outage structs.Duration) {
	w.tell("the agent of %s dies for %v", n.profile.Name, outage)
	n.killAgent()
	w.after(outage, n.startAgent)
}

func reboot(w *world, n *node) {
	killAgent(w, n)
	w.tell("%s reboots", n.profile.Name)
	n.machine.Reboot(w.now)
	n.step()
}

func partition(w *world, n *node) {
	n.troubled, n.cutUntil = true, w.now.Add(w.upTo(3*lease))
	n.cutUp = !w.chance(3)
	n.cutDown = !n.cutUp || w.chance(2)
	w.tell("%s is cut off for %v (up: %v, down: %v)", n.profile.Name, n.cutUntil.Sub(w.now), n.cutUp, n.cutDown)
}

func drain(w *world, n *node) {
	ledger := w.quorum.state.LedgerNamed(n.profile.Name)
	if ledger == nil {
		return
	}
	drain := structs.Drain{Deadline: pick(w, 0, w.wall(), w.wall().Add(3*structs.Second))}
	if gpus := n.profile.Hardware.GPUs; len(gpus) > 0 && w.chance(2) {
		drain.GPU = pick(w, gpus...).ID
	}
	w.tell("%s is drained: %+v", n.profile.Name, drain)
	w.request(fsm.Command{Op: &fsm.DrainNode{Node: ledger.Node.ID, Drain: drain}}, nil)
	w.after(w.upTo(2*lease), func() { resume(w, n) })
}

// failGPU breaks a GPU that is in use.
func failGPU(w *world, _ *node) {
	for _, run := range w.oracle.live {
		if n := run.node; len(run.Grant.GPUs) > 0 && n.agent != nil {
			gpu := pick(w, run.Grant.GPUs...).ID
			w.tell("%s fails", gpu)
			n.agent.Observe(agent.News{Faults: []structs.GPUFault{{GPU: gpu, Evidence: "Xid 79", At: w.wall()}}})
			n.step()
			return
		}
	}
}

// shrink restarts a client with less memory than its tasks may hold.
func shrink(w *world, n *node) {
	killAgent(w, n)
	numa := append([]structs.NUMANode(nil), n.profile.Hardware.NUMA...)
	numa[0].Memory /= 2
	n.profile.Hardware.NUMA = numa
}

func changeQueues(w *world, _ *node) {
	w.tell("the queues change")
	w.request(fsm.Command{Op: &fsm.ApplyQueues{Queues: w.randomQueues()}}, nil)
}

func resume(w *world, n *node) {
	if ledger := w.quorum.state.LedgerNamed(n.profile.Name); ledger != nil {
		w.request(fsm.Command{Op: &fsm.ResumeNode{Node: ledger.Node.ID}}, nil)
	}
}

// mend waits out every mishap, and puts back what was taken out.
func (w *world) mend() {
	w.runFor(5 * lease)
	w.tell("all is mended")
	w.oracle.lastWork = w.now
	for _, n := range w.nodes {
		resume(w, n)
	}
}
