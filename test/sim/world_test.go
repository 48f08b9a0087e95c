// Package sim runs the real FSM, planner, dispatch and agent on virtual time, under
// seeded faults, and checks Muster's promises after each step. Raft and the network
// are models; everything that decides anything is the shipped code.
package sim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/btree"

	"github.com/muster/muster/structs"
)

const (
	lease = 10 * structs.Second
	// dawn is the wall-clock time at which uptime is zero.
	dawn = structs.Time(1_800_000_000 * structs.Second)
)

// world is one simulated cluster, and its clock.
type world struct {
	t    *testing.T
	seed uint64
	rand *rand.Rand

	now    structs.Uptime
	events *btree.BTreeG[event]
	serial int
	story  []string

	quorum *quorum
	nodes  []*node
	users  users
	oracle oracle
}

type event struct {
	at     structs.Uptime
	serial int
	do     func()
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), now: structs.Uptime(structs.Second)}
	w.events = btree.NewBTreeG(func(a, b event) bool { return a.at < b.at || a.at == b.at && a.serial < b.serial })
	w.oracle = newOracle(w)
	w.quorum = newQuorum(w)
	for i := range 2 + w.rand.IntN(6) {
		w.nodes = append(w.nodes, newNode(w, i))
	}
	return w
}

func (w *world) wall() structs.Time { return dawn.Add(structs.Duration(w.now)) }

func (w *world) at(when structs.Uptime, do func()) {
	w.serial++
	w.events.Set(event{max(when, w.now), w.serial, do})
}

func (w *world) after(d structs.Duration, do func()) { w.at(w.now.Add(d), do) }

// upTo draws a duration.
func (w *world) upTo(d structs.Duration) structs.Duration {
	return structs.Duration(1 + w.rand.Int64N(int64(d)))
}

// latency is mostly short, and now and then long enough to reorder things.
func (w *world) latency() structs.Duration {
	if w.chance(20) {
		return w.upTo(300 * structs.Millisecond)
	}
	return w.upTo(3 * structs.Millisecond)
}

func (w *world) chance(oneIn int) bool { return w.rand.IntN(oneIn) == 0 }

func pick[T any](w *world, items ...T) T { return items[w.rand.IntN(len(items))] }

// runFor steps through events, and checks the machines after each.
func (w *world) runFor(d structs.Duration) {
	end := w.now.Add(d)
	for next, any := w.events.Min(); any && next.at <= end; next, any = w.events.Min() {
		w.events.PopMin()
		w.now = next.at
		next.do()
		w.oracle.checkMachines()
	}
	w.now = end
}

// alarm runs ring at the time that it was last set to.
type alarm struct {
	at   structs.Uptime
	ring func()
}

func (a *alarm) set(w *world, at structs.Uptime) {
	if at == a.at {
		return
	}
	if a.at = at; at != 0 {
		w.at(at, func() {
			if a.at == at {
				a.at = 0
				a.ring()
			}
		})
	}
}

// pipe delivers in order, as a connection or a log does.
type pipe struct{ last structs.Uptime }

func (p *pipe) deliver(w *world, do func()) {
	p.last = max(p.last, w.now.Add(w.latency()))
	w.at(p.last, do)
}

func (w *world) tell(what string, args ...any) {
	w.story = append(w.story, fmt.Sprintf("%10.4fs  ", structs.Duration(w.now).Std().Seconds())+fmt.Sprintf(what, args...))
}

func (w *world) fail(what string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\n\n%s\n\nRepeat this with: go test ./test/sim -seed %d",
		strings.Join(w.story[max(0, len(w.story)-*storyLines):], "\n"), fmt.Sprintf(what, args...), w.seed)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.fail("%v", err)
	}
}
