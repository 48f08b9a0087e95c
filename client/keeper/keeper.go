package keeper

import (
	"log/slog"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/structs"
)

const (
	samplePeriod = 2 * structs.Second
	// watchPeriod takes its place while sampling is all that limits memory.
	watchPeriod = 500 * structs.Millisecond
)

// keeper is the state of the process. One goroutine owns it.
type keeper struct {
	ephemeral bool
	lineage   string
	tree      *isolate.Tree
	null      *os.File

	runs  map[agent.Key]*run
	live  map[*run]struct{} // those that have a group
	byPID map[int]*run      // those whose main process has not been reaped
	queue []*run            // those yet to start

	guests map[int]*guest // by process id, until they are reaped
	visits chan func()    // what their connections have for the loop to do

	lease      structs.Uptime
	nextSample structs.Uptime
	nextWatch  structs.Uptime

	agent    *link // nil while there is none
	met      bool  // an agent has come at least once
	closing  bool  // every run has been told to end, and the keeper goes when they have
	report   Report
	unwilled bool // a run has ended since the will was written
	unpinned bool // a group has gone since the shares were pinned

	inbox     chan message
	drained   chan *run
	alarms    chan struct{}
	children  chan os.Signal
	terminate chan os.Signal
	timer     *bootTimer
}

var always = func() chan struct{} {
	ready := make(chan struct{})
	close(ready)
	return ready
}()

func (k *keeper) loop() {
	for !k.idle() {
		// Starts take turns with all else, so that a long queue delays no freeze.
		var startable chan struct{}
		if len(k.queue) > 0 && Uptime() < k.lease {
			startable = always
		}
		var handle func()
		select {
		case m := <-k.inbox:
			handle = func() { k.hear(m) }
		case r := <-k.drained:
			handle = func() { k.finish(r) }
		case handle = <-k.visits:
		case <-startable:
			handle = k.startNext
		case <-k.alarms:
			handle = k.checkMemory
		case <-k.terminate:
			handle = func() { k.close(k.stop, "the node's keeper was told to end, as when its machine shuts down") }
		case <-k.children:
		case <-k.timer.fired:
		}
		k.step(handle)
	}
}

// step takes in what the kernel and the clock have to say, and only then an
// event: a task that ended before an order came was not stopped by it.
func (k *keeper) step(handle func()) {
	k.reap()
	k.tree.Refresh()
	k.enforceLease()
	if handle != nil {
		handle()
	}
	for len(k.drained) > 0 {
		k.finish(<-k.drained)
	}
	k.sample()
	k.timer.set(k.advance())
	if k.unpinned {
		k.unpinned = false
		if err := k.tree.Repin(); err != nil {
			slog.Warn("shares could not be given the CPUs that came free", "error", err)
		}
	}
	k.tell()
}

func (k *keeper) idle() bool {
	return len(k.live) == 0 && len(k.queue) == 0 && (k.closing || k.met && k.agent == nil)
}

// homeless reports whether the data directory has been deleted, so that no agent
// can ever come back.
func (k *keeper) homeless() bool {
	var lock unix.Stat_t
	return unix.Fstat(lockFD, &lock) == nil && lock.Nlink == 0
}

func (k *keeper) hear(m message) {
	switch {
	case m.orders != nil && m.from == k.agent:
		k.obey(m.orders)
	case m.orders != nil: // from an agent that has been replaced
	case m.gone:
		go m.from.close()
		if m.from != k.agent {
			return
		}
		if k.agent, k.unwilled = nil, true; k.ephemeral {
			k.close(k.kill, "the program that ran it has ended")
		}
	default:
		k.greet(m.from)
	}
}

func (k *keeper) greet(newcomer *link) {
	if k.agent != nil {
		go k.agent.close()
	}
	k.agent, k.met, k.report = newcomer, true, Report{}
	greeting := Greeting{Lineage: k.lineage, Layout: k.tree.Layout}
	for _, r := range k.runs {
		greeting.Runs = append(greeting.Runs, r.Run)
	}
	newcomer.send(greeting)
}

func (k *keeper) obey(orders *Orders) {
	for _, stop := range orders.Kill {
		k.kill(stop)
	}
	if orders.Freeze {
		k.lease = min(k.lease, Uptime())
		k.enforceLease()
	}
	if orders.Lease != 0 {
		k.lease = orders.Lease
		k.enforceLease()
	}
	for _, stop := range orders.Stop {
		k.stop(stop)
	}
	for _, key := range orders.Forget {
		if r := k.runs[key]; r != nil && r.End != nil {
			delete(k.runs, key)
		}
	}
	for _, process := range orders.Start {
		if k.runs[process.Key] == nil && !k.closing {
			r := &run{Run: agent.Run{Key: process.Key, Grant: process.Grant}, process: process}
			k.runs[r.Key], k.queue = r, append(k.queue, r)
		}
	}
}

// close ends every run, through no fault of its own, and then the keeper.
func (k *keeper) close(end func(agent.Stop), why string) {
	k.closing = true
	for key, r := range k.runs {
		if r.terminated() {
			r.reason, r.message = structs.ReasonNodeLost, why
		}
		end(agent.Stop{Key: key, Reason: structs.ReasonNodeLost, Message: why})
	}
}

// enforceLease freezes every run if the lease is over, and else thaws them.
func (k *keeper) enforceLease() {
	now := Uptime()
	over := now >= k.lease
	for r := range k.live {
		if r.phase != running || r.Frozen == over {
			continue
		}
		var err error
		if over {
			// If the keeper comes late to this, the agent did it on time.
			r.Frozen, r.frozenAt = true, max(k.lease, r.Began, r.Thawed)
			err = r.group.Freeze()
		} else {
			r.Frozen, r.Thawed = false, now
			r.FrozenFor += now.Sub(r.frozenAt)
			err = r.group.Thaw()
		}
		if err != nil {
			k.kill(agent.Stop{Key: r.Key, Reason: structs.ReasonNodeFault, Message: "it could not be paused or resumed: " + err.Error()})
		}
		k.changed(r)
	}
}

func (k *keeper) sample() {
	now := Uptime()
	due := now >= k.nextSample
	if !due && (now < k.nextWatch || k.tree.Enforces(isolate.Memory)) {
		return
	}
	if k.nextWatch = now.Add(watchPeriod); due {
		k.nextSample = now.Add(samplePeriod)
	}
	for r := range k.live {
		if r.phase != running {
			continue
		}
		sample := Sample{Sample: agent.Sample{Key: r.Key, Usage: r.group.Usage(), At: now}}
		if len(r.Grant.GPUs) > 0 {
			sample.PIDs = r.group.Members()
		}
		if due && k.agent != nil && !k.agent.backedUp() {
			k.report.Samples = append(k.report.Samples, sample)
		}
	}
	k.checkMemory()
	if k.agent == nil && k.homeless() {
		k.close(k.kill, "the node's data directory was deleted")
	}
}

// advance moves each run toward its end, and returns when to do so next.
func (k *keeper) advance() (next structs.Uptime) {
	k.queue = slices.DeleteFunc(k.queue, func(r *run) bool { return r.phase != queued })
	if len(k.live) == 0 && len(k.queue) == 0 {
		return 0
	}
	now := Uptime()
	if next = k.nextSample; !k.tree.Enforces(isolate.Memory) {
		next = min(next, k.nextWatch)
	}
	for r := range k.live {
		if r.phase == running && r.killAt != 0 && now >= r.killAt {
			k.kill(agent.Stop{Key: r.Key})
		}
		if r.phase == dying {
			k.bury(r, now)
		}
		if r.killAt != 0 {
			next = min(next, r.killAt)
		}
		if r.phase == running && !r.Frozen {
			next = min(next, k.lease)
		}
	}
	return next
}

func (k *keeper) changed(r *run) { k.report.Runs = append(k.report.Runs, r.Run) }

func (k *keeper) tell() {
	switch {
	case k.agent == nil && k.unwilled:
		k.unwilled = false
		if err := k.writeWill(false); err != nil {
			slog.Warn("the ends of runs could not be saved", "error", err)
		}
	case k.agent != nil && len(k.report.Runs)+len(k.report.Samples) > 0:
		k.agent.send(k.report)
	}
	k.report = Report{}
}
