package scheduler

import (
	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/server/scheduler/pack"
	"github.com/muster/muster/structs"
)

// placer places one run after another on an index. The applier has one, and so has
// each worker.
type placer struct {
	index   *index
	record  func(entry)   // if set, hears of each entry that it changes
	stripe  stripe        // where it looks
	byClass []*pack.Score // the applier's serve the others too

	// For tasks with a limit per node, the applier counts what view has, and each placer
	// what it has added.
	applier *placer // nil for the applier itself
	view    *fsm.State
	placed  map[taskOnNode]int
	matches []match // by node

	run        *run
	width      int
	candidates []candidate // best first
	gathered   []entry
	// The node being filled usually stays the best until it is full, so its ledger
	// is copied once, and its entry is replaced only when the placer moves on.
	open     choice
	ledger   *structs.Ledger
	searched bool // the open node came from a search, and not from a proposal
}

type match struct {
	shape *fit.Shape
	node  *structs.Node
	fit.Match
}

type taskOnNode struct {
	task *fit.Shape
	node structs.NodeID
}

// choice is a place for one instance.
type choice struct {
	entry
	match    fit.Match
	grant    structs.Grant
	locality fit.Locality
}

// reset forgets what the placer has added. Only the applier has a view.
func (p *placer) reset(view *fsm.State) { p.view, p.placed = view, nil }

func (p *placer) begin(r *run) { p.run, p.width, p.candidates = r, firstWidth, p.candidates[:0] }

func (p *placer) end() {
	p.close()
	p.run = nil
}

// place finds a place for an instance of the run, and takes it.
func (p *placer) place(in structs.Instance) (fsm.Placement, bool) {
	if p.ledger != nil && p.searched && p.worthStaying() {
		if next, fits := p.pick(p.open, p.ledger); fits && next.locality <= p.open.locality {
			return p.take(in, next), true
		}
	}
	p.close()
	p.searched = true
	best, found := p.search(p.run.avoid)
	if !found && p.run.avoid != 0 {
		best, found = p.search(0)
	}
	if !found {
		return fsm.Placement{}, false
	}
	return p.take(in, best), true
}

// accept takes a worker's proposal if its node still has the capacity, with other
// CPUs or GPUs if those proposed have gone.
func (p *placer) accept(proposal *fsm.Placement, node entry) bool {
	ledger := p.ledger
	if ledger == nil || p.open.id != node.id {
		p.close()
		ledger = node.ledger
	} else {
		node = p.open.entry
	}
	c := choice{entry: node, grant: proposal.Grant}
	if !ledger.Admits(&c.grant) || p.atLimit(node.id) {
		var fits bool
		c.match = p.match(ledger.Node)
		if c, fits = p.pick(c, ledger); !fits {
			return false
		}
	}
	p.candidates, p.searched = p.candidates[:0], false // a candidate may be this node as it was
	*proposal = p.take(proposal.Instance, c)
	return true
}

// hold takes a placement that is known to fit, outside any run.
func (p *placer) hold(placement *fsm.Placement, node entry) {
	if p.ledger == nil || p.open.id != node.id {
		p.close()
		p.open, p.ledger = choice{entry: node}, node.ledger.Clone()
	}
	p.ledger.Hold(&placement.Grant)
}

// pick chooses a grant on c's node.
func (p *placer) pick(c choice, ledger *structs.Ledger) (choice, bool) {
	sh := p.run.shape
	if sh.Check(c.match, ledger) != fit.Fits || p.atLimit(c.id) {
		return c, false
	}
	c.grant, c.locality = sh.Pick(c.match, ledger)
	return c, true
}

func (p *placer) try(e entry) (choice, bool) {
	return p.pick(choice{entry: e, match: p.match(e.ledger.Node)}, e.ledger)
}

// match remembers, for each node, what the last shape made of it.
func (p *placer) match(node *structs.Node) fit.Match {
	if missing := int(node.ID) + 1 - len(p.matches); missing > 0 {
		p.matches = append(p.matches, make([]match, missing)...)
	}
	m, shape := &p.matches[node.ID], p.run.shape.Shape
	if m.shape != shape || m.node != node {
		*m = match{shape, node, shape.Match(node)}
	}
	return m.Match
}

// atLimit reports whether a node has all the instances that per_node allows.
func (p *placer) atLimit(node structs.NodeID) bool {
	sh := p.run.shape
	return sh.perNode > 0 && p.instances(sh, node) >= sh.perNode
}

func (p *placer) instances(sh *shape, node structs.NodeID) int {
	count := p.placed[taskOnNode{sh.Shape, node}]
	if p.applier != nil {
		return count + p.applier.instances(sh, node)
	}
	if p.view != nil && sh.key.only != (taskID{}) {
		count += instancesOn(p.view, node, sh.key.only)
	}
	return count
}

func instancesOn(state *fsm.State, node structs.NodeID, task taskID) int {
	count := 0
	for alloc := range state.Live(node) {
		if (taskID{alloc.Job, alloc.Task}) == task {
			count++
		}
	}
	return count
}

func (p *placer) take(in structs.Instance, c choice) fsm.Placement {
	if p.ledger == nil {
		p.ledger = c.ledger.Clone()
	}
	p.open = c
	p.ledger.Hold(&c.grant)
	p.count(p.run.shape, c.id, 1)
	return fsm.Placement{Instance: in, Node: c.id, Grant: c.grant}
}

// count notes instances on a node, if their task has a limit there.
func (p *placer) count(sh *shape, node structs.NodeID, n int) {
	if sh.perNode == 0 {
		return
	}
	if p.placed == nil {
		p.placed = map[taskOnNode]int{}
	}
	p.placed[taskOnNode{sh.Shape, node}] += n
}

// close puts the node being filled back in the index.
func (p *placer) close() {
	if p.ledger == nil {
		return
	}
	after := newEntry(p.open.class, p.ledger)
	p.index.replace(p.open.entry, after)
	if p.record != nil {
		p.record(after)
	}
	p.ledger = nil
}
