package consensus

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// cacheBytes bounds the newest entries that are kept decoded, for replication.
const cacheBytes = 64 << 20

// store is where Raft keeps its log, its votes and its snapshots.
type store struct {
	logs      raft.LogStore
	votes     raft.StableStore
	snapshots raft.SnapshotStore
	close     func() error
}

func memoryStore() *store {
	memory := raft.NewInmemStore()
	return &store{memory, memory, raft.NewInmemSnapshotStore(), func() error { return nil }}
}

func openStore(dir string, logger hclog.Logger) (*store, error) {
	// An older snapshot would be of no use, as the log after it is gone.
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, logger)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "raft.db")
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path: path,
		BoltOptions: &bbolt.Options{
			Timeout: time.Second,
			// The free list is rebuilt at the start, instead of written by each commit.
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
		},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	cached, err := raft.NewLogCache(cacheBytes/maxEntryBytes, bolt)
	if err != nil {
		bolt.Close()
		return nil, err
	}
	return &store{cached, bolt, snapshots, bolt.Close}, nil
}

// found writes the first entry of a new cluster, unless the store has a history.
func (s *store) found(settings *raft.Config, transport raft.Transport) error {
	// Bootstrapping writes a term and then the entry, and refuses to be repeated after
	// a crash between the two. The first election will write a term anyway.
	noVotes := raft.NewInmemStore()
	if begun, err := raft.HasExistingState(s.logs, noVotes, s.snapshots); begun || err != nil {
		return err
	}
	founder := raft.Server{ID: settings.LocalID, Address: transport.LocalAddr()}
	return raft.BootstrapCluster(settings, s.logs, noVotes, s.snapshots, transport, raft.Configuration{Servers: []raft.Server{founder}})
}
