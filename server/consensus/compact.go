package consensus

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// defaultSnapshotBytes of log take a second or two to replay.
	defaultSnapshotBytes = 32 << 20
	// entryOverhead is counted for each entry, so that many small ones bring on a
	// snapshot too.
	entryOverhead = 1 << 10
	snapshotRetry = 5 * time.Second
)

// growth measures the log since the last snapshot. Raft's own trigger only counts
// entries, and ours differ in size by a factor of thousands.
type growth struct {
	bytes, entries atomic.Int64
	limit          atomic.Int64
	due            chan struct{}
}

func (g *growth) add(bytes int) {
	g.entries.Add(1)
	if g.bytes.Add(int64(bytes)+entryOverhead) >= g.limit.Load() {
		nudge(g.due)
	}
}

// compact takes a snapshot, and drops old entries, whenever the log has grown
// enough.
func (n *Node) compact(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.growth.due:
		}
		// Waiting for as much log as the last snapshot had keeps the cost of snapshots
		// proportional to the writes, however large the state is.
		if saved, err := n.store.snapshots.List(); err == nil && len(saved) > 0 {
			n.growth.limit.Store(max(n.config.SnapshotBytes, saved[0].Size))
		}
		if n.growth.bytes.Load() >= n.growth.limit.Load() && n.snapshot() != nil {
			pause(ctx, snapshotRetry) // Raft has logged why
		}
	}
}

func (n *Node) snapshot() error {
	bytes, entries := n.growth.bytes.Load(), n.growth.entries.Load()
	// The newer half stays, so that a follower that is a little behind needs no snapshot.
	settings := n.raft.ReloadableConfig()
	settings.TrailingLogs = uint64(entries / 2)
	if err := n.raft.ReloadConfig(settings); err != nil {
		return err
	}
	if err := n.raft.Snapshot().Error(); err != nil {
		return err
	}
	n.growth.bytes.Add(-bytes)
	n.growth.entries.Add(-entries)
	return nil
}
