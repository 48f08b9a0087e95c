package host

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/structs/format"
)

// record is what the node remembers of a run, from before it starts until the
// agent says to forget it.
type record struct {
	agent.Run
	Boot    string // the kernel's id for the boot that it was started in
	Lineage string // of the keeper that it was meant for
	GPU     gpuMeter

	sent bool // to the keeper
	// abandon ends the work of preparing it, if that has begun.
	abandon context.CancelFunc
}

// store keeps the records on disk. Its lock is the lock on the data directory.
type store struct{ db *bbolt.DB }

var (
	runsBucket = []byte("runs")
	metaBucket = []byte("meta")
	versionKey = []byte("version")
)

// lockPatience is for a client that has just been killed, and is not quite gone.
const lockPatience = time.Second

func openStore(path string, ephemeral bool) (*store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockPatience, NoFreelistSync: true, NoSync: ephemeral})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another client is using %s: stop that one, or give this one its own --data-dir", filepath.Dir(path))
	} else if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	if err := db.Update(prepareStore); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return &store{db}, nil
}

func prepareStore(tx *bbolt.Tx) error {
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return err
	}
	if version := meta.Get(versionKey); len(version) > 0 {
		return format.NodeStore.Check(format.Version(version[0]))
	}
	_, err = tx.CreateBucket(runsBucket)
	return errors.Join(err, meta.Put(versionKey, []byte{byte(format.NodeStore.Newest)}))
}

func (s *store) load() (map[agent.Key]*record, error) {
	records := map[agent.Key]*record{}
	return records, s.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(runsBucket).ForEach(func(name, data []byte) error {
			r := &record{sent: true}
			if _, err := format.Unmarshal(data, r); err != nil {
				return fmt.Errorf("reading run %s in %s: %w", name, s.db.Path(), err)
			}
			records[r.Key] = r
			return nil
		})
	})
}

// save writes the changed records, and deletes those that are gone, all or none.
func (s *store) save(changed map[agent.Key]struct{}, records map[agent.Key]*record) error {
	return s.db.Update(func(tx *bbolt.Tx) error {
		runs := tx.Bucket(runsBucket)
		var errs []error
		for key := range changed {
			name := []byte(keeper.Name(key))
			if r := records[key]; r == nil {
				errs = append(errs, runs.Delete(name))
			} else {
				data, err := format.Append(nil, r)
				errs = append(errs, err, runs.Put(name, data))
			}
		}
		return errors.Join(errs...)
	})
}

func (s *store) close() error { return s.db.Close() }
