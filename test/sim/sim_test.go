package sim

import (
	"flag"
	"slices"
	"testing"

	"github.com/muster/muster/structs"
)

var (
	seeds      = flag.Uint64("seeds", 3, "how many seeds to run")
	onlySeed   = flag.Uint64("seed", 0, "run this seed alone")
	storyLines = flag.Int("story", 60, "how many lines of its story a failure shows")
)

func eachSeed(t *testing.T, run func(w *world)) {
	first, last := uint64(1), *seeds
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last; seed++ {
		run(newWorld(t, seed))
	}
}

// live submits and stops jobs among mishaps that come about pause apart, and then
// lets the cluster finish its work.
func (w *world) live(mishaps []mishap, pause func() structs.Duration) {
	for range 12 {
		for range pick(w, 1, 2, 3, 5, 8) {
			w.after(w.upTo(lease), w.submit)
		}
		if w.chance(3) {
			w.after(w.upTo(lease), w.stopAJob)
			w.after(w.upTo(lease), w.updateAJob)
		}
		if w.chance(4) {
			w.quorum.restoreReplica()
		}
		pick(w, mishaps...)(w, w.victim())
		w.runFor(pause())
	}
	w.mend()
	// The longest quiet spell of a cluster with work left is a task, and a pause after.
	for rounds := 0; w.oracle.lastWork.Add(4*lease) > w.now; rounds++ {
		if rounds > 400 {
			w.fail("the cluster never comes to rest")
		}
		w.runFor(lease)
	}
	w.oracle.checkEnd()
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	reasons := map[structs.Reason]int{}
	eachSeed(t, func(w *world) {
		w.live(faults, func() structs.Duration { return w.upTo(lease) })
		for reason, count := range w.oracle.reasons {
			reasons[reason] += count
		}
	})
	t.Log("outcomes:", reasons)
	for _, reason := range []structs.Reason{
		structs.ReasonExit, structs.ReasonTimeLimit, structs.ReasonCancelled,
		structs.ReasonDrained, structs.ReasonGPUFault, structs.ReasonNodeLost,
		structs.ReasonPeerFailed, structs.ReasonJobEnded, structs.ReasonPreempted,
	} {
		if *onlySeed == 0 && *seeds >= 50 && reasons[reason] == 0 {
			t.Errorf("no allocation ended as %v, so the simulation does not test that", reason)
		}
	}
}

func TestRestartsLoseNothing(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(w *world) {
		w.live(restarts, func() structs.Duration { return max(w.quorum.electAt.Sub(w.now), 0) + lease })
		if lost := w.oracle.reasons[structs.ReasonNodeLost]; lost > 0 {
			w.fail("%d allocations were lost", lost)
		}
	})
}

func TestASeedRepeats(t *testing.T) {
	t.Parallel()
	var digests []string
	for range 2 {
		w := newWorld(t, 1)
		w.live(faults, func() structs.Duration { return w.upTo(lease) })
		digest, err := w.quorum.state.Digest()
		w.must(err)
		digests = append(digests, digest)
	}
	if len(slices.Compact(digests)) != 1 {
		t.Error("one seed gave two histories")
	}
}
