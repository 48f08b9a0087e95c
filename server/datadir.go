package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/identity"
)

// record is server.json: who a server is, apart from its log. It is written whole,
// and each step of founding or joining can be repeated from what the last left.
type record struct {
	Format format.Version `json:"format"`
	Claim  identity.Claim `json:"claim"`
	Keys   *identity.Keys `json:"keys,omitempty"` // once it has founded or joined a cluster
	// Founding is kept until the log has it. After that, a lost log is never taken
	// for a cluster that is yet to be made.
	Founding *fsm.Init `json:"founding,omitempty"`
	Seeds    []string  `json:"seeds,omitempty"` // the servers that there were when it joined
	Port     int       `json:"port,omitempty"`  // the one that the kernel chose, to ask for again
}

// dataDir is a locked data directory. With an empty path, it stores nothing.
type dataDir struct {
	record
	path string
	lock *os.File
}

// AdminPath is where the server that made a cluster keeps its first admin's config.
func AdminPath(dataDir string) string { return filepath.Join(dataDir, "admin.json") }

func openDataDir(path string) (*dataDir, error) {
	d := &dataDir{path: path, record: record{Format: format.ServerStore.Newest, Claim: identity.NewClaim()}}
	if path == "" {
		return d, nil
	}
	// Others may pass through, to the folders of a client in the same place.
	err := os.MkdirAll(path, 0o711)
	if err == nil {
		err = os.MkdirAll(d.raftPath(), 0o700)
	}
	if err == nil {
		d.lock, err = os.Open(d.raftPath())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory (choose another with --data-dir): %w", err)
	}
	if err = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another server is using %s: stop it, or choose another --data-dir", path)
	} else if err == nil {
		err = d.load()
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *dataDir) recordPath() string { return filepath.Join(d.path, "server.json") }

func (d *dataDir) raftPath() string { return d.folder("raft") }

func (d *dataDir) folder(name string) string {
	if d.path == "" {
		return ""
	}
	return filepath.Join(d.path, name)
}

func (d *dataDir) load() error {
	data, err := os.ReadFile(d.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := d.lock.Readdirnames(1); len(names) > 0 {
			return fmt.Errorf("%s has a cluster's log, but %s with its keys is gone: put that back, or use an empty --data-dir", d.raftPath(), d.recordPath())
		}
		return nil
	} else if err != nil {
		return err
	}
	d.record = record{}
	err = json.Unmarshal(data, &d.record)
	// A newer format may not even decode, and its version explains that best.
	if err == nil || d.Format > format.ServerStore.Newest {
		err = format.ServerStore.Check(d.Format)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.recordPath(), err)
	}
	return nil
}

func (d *dataDir) save() error {
	if d.path == "" {
		return nil
	}
	data, err := json.MarshalIndent(d.record, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(d.recordPath(), append(data, '\n'), 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
		return err
	}
	// Without the keys the log is of no use, so the new name must be on disk first.
	folder, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func (d *dataDir) close() error {
	if d.lock == nil {
		return nil
	}
	return d.lock.Close()
}
