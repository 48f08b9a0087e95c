// Package consensus keeps the state machine the same on every server.
//
// Raft orders the writes, gossip finds the servers, and autopilot gives them
// their votes. Readers use the [Feed]. The leader writes through its [Term], which
// packs all the commands that are waiting into one Raft entry.
package consensus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/listen"
	"github.com/muster/muster/structs/identity"
)

const (
	// heartbeatTimeout is the silence after which followers replace a leader, and a
	// leader gives up. A busy machine can stall a process for a good part of it.
	heartbeatTimeout = 400 * time.Millisecond
	electionTimeout  = heartbeatTimeout
	// commitTimeout is how long followers may go without hearing of the last commit.
	commitTimeout = 20 * time.Millisecond
	// maxAppendEntries keeps one message to a follower within 16 MiB.
	maxAppendEntries = 32
)

// Config describes one server.
type Config struct {
	Name    string
	Address string // where the others reach it
	Logger  *slog.Logger
	// Prepare, if set, has each term to itself before anyone else is given it.
	Prepare func(ctx context.Context, term *Term)
	// Lead, if set, runs for each term in which this server leads, until ctx ends.
	// The next term waits for it to return.
	Lead func(ctx context.Context, term *Term)
	// SnapshotBytes is how much the log grows between snapshots, at least. Zero
	// means the default.
	SnapshotBytes int64

	// Dir holds the log and the snapshots. Without one, the server is a new cluster
	// of one that lives in memory, and the fields below are not used.
	Dir      string
	Identity *identity.Server
	Port     *listen.Port
	Gossip   *GossipPort // the node closes it
	// Found starts a new cluster, unless Dir already has a history.
	Found bool
	// Seeds are the addresses of servers to look for, beside those in the log.
	Seeds []string
}

// Node is this server's part in the quorum.
type Node struct {
	config Config
	id     raft.ServerID
	raft   *raft.Raft
	store  *store
	feed   *Feed
	growth growth
	peers  *peers  // nil in memory
	gossip *gossip // nil in memory

	term   atomic.Pointer[Term]
	health atomic.Pointer[autopilot.State] // only while leading

	started chan struct{} // closed once raft is set
	hangUps chan struct{} // has a value after another server's connection ends
	halted  context.Context
	halt    context.CancelCauseFunc
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{}
}

// Open starts a server. It does not wait for a leader.
func Open(config Config) (*Node, error) {
	config.SnapshotBytes = cmp.Or(config.SnapshotBytes, defaultSnapshotBytes)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	machine := fsm.New()
	n := &Node{config: config, feed: newFeed(machine.Snapshot()), started: make(chan struct{}), changed: make(chan struct{})}
	n.growth.due, n.hangUps = make(chan struct{}, 1), make(chan struct{}, 1)
	n.growth.limit.Store(config.SnapshotBytes)
	n.halted, n.halt = context.WithCancelCause(context.Background())
	ctx, stop := context.WithCancel(n.halted)
	n.stop = stop

	transport, err := n.connect()
	if err == nil {
		err = n.startRaft(transport, &replica{machine: machine, feed: n.feed, growth: &n.growth, halt: n.halt, reconfigured: n.announce})
	}
	if err != nil {
		stop()
		return nil, errors.Join(err, n.release())
	}
	n.running.Go(func() { n.followLeadership(ctx) })
	n.running.Go(func() { n.observe(ctx) })
	n.running.Go(func() { n.compact(ctx) })
	if n.gossip != nil {
		n.peers.serve()
		n.running.Go(func() { n.seek(ctx) })
		n.running.Go(func() { n.replaceCrashedLeaders(ctx, transport) })
	}
	return n, nil
}

// connect opens the store and the ways to other servers.
func (n *Node) connect() (transport raft.Transport, err error) {
	if n.config.Dir == "" {
		n.id, n.store, n.config.Found = "alone", memoryStore(), true
		_, transport = raft.NewInmemTransport(raft.ServerAddress(n.config.Address))
		return transport, nil
	}
	n.id = raft.ServerID(n.config.Identity.ID)
	if n.gossip, err = startGossip(n.config, n.announce); err != nil {
		return nil, err
	}
	if n.store, err = openStore(n.config.Dir, libraryLogger(n.config.Logger)); err != nil {
		return nil, err
	}
	n.peers = newPeers(n)
	return newTransport(n), nil
}

func (n *Node) startRaft(transport raft.Transport, replica *replica) (err error) {
	settings := raft.DefaultConfig()
	settings.LocalID = n.id
	settings.Logger = libraryLogger(n.config.Logger)
	settings.HeartbeatTimeout, settings.LeaderLeaseTimeout = heartbeatTimeout, heartbeatTimeout
	settings.ElectionTimeout = electionTimeout
	settings.CommitTimeout = commitTimeout
	settings.MaxAppendEntries = maxAppendEntries
	settings.BatchApplyCh = true
	settings.SnapshotThreshold = math.MaxUint64 // see compact
	settings.ShutdownOnRemove = false           // one that was taken for dead is added again
	settings.NoLegacyTelemetry = true
	// Leave room to lower the timeouts below.
	settings.HeartbeatTimeout++
	settings.ElectionTimeout++

	if n.config.Found {
		if err := n.store.found(settings, transport); err != nil {
			return err
		}
	}
	if n.raft, err = raft.NewRaft(settings, replica, n.store.logs, n.store.votes, n.store.snapshots, transport); err != nil {
		return cmp.Or(n.Err(), err) // Raft does not say why a snapshot failed to load
	}
	close(n.started)
	if voters := n.voters(); len(voters) != 1 || voters[0].ID != n.id {
		return nil
	}
	// Lowering the timeout makes Raft check it at once, and a lone voter has no
	// leader to wait for.
	lowered := n.raft.ReloadableConfig()
	lowered.HeartbeatTimeout = heartbeatTimeout
	return n.raft.ReloadConfig(lowered)
}

// Feed returns the state and its changes.
func (n *Node) Feed() *Feed { return n.feed }

// Halted is closed if the log or a snapshot has something that this server cannot
// apply. [Node.Err] says what. The server should then be closed.
func (n *Node) Halted() <-chan struct{} { return n.halted.Done() }

// Err returns why the node has halted, or nil.
func (n *Node) Err() error { return context.Cause(n.halted) }

// Close stops the server, which keeps its seat in the quorum. A leader first hands
// over to another server.
func (n *Node) Close() error {
	n.stop()
	// Raft never answers what is in flight when it shuts down, so that comes last.
	n.running.Wait()
	if n.raft.State() == raft.Leader && len(n.voters()) > 1 {
		n.handOver()
	}
	return n.release()
}

func (n *Node) release() error {
	var failures []error
	var stopping raft.Future
	if n.raft != nil {
		stopping = n.raft.Shutdown()
	}
	if n.peers != nil {
		failures = append(failures, n.peers.close())
	}
	if stopping != nil {
		failures = append(failures, stopping.Error())
	}
	if n.gossip != nil {
		failures = append(failures, n.gossip.serf.Shutdown())
	}
	if n.store != nil {
		failures = append(failures, n.store.close())
	}
	return errors.Join(failures...)
}

// nudge wakes the reader of a channel that has room for one value.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause waits, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
