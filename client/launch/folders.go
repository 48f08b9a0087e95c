package launch

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/structs"
)

// The kinds of folder that a run can have.
const (
	scratchFolders = "scratch" // goes when the run ends
	privateFolders = "private" // where it starts if it has nowhere else
)

const (
	// PrivateKeptFor is how long the folder that a run started in outlasts it.
	PrivateKeptFor = 7 * structs.Day
	// elsewhereLink leads to the folders of accounts that cannot reach the data
	// directory, as when that is in root's home.
	elsewhereLink   = "elsewhere"
	elsewhereParent = "/var/tmp"
)

// Folders are the folders that a node makes for runs. Each belongs to its run's
// account, and lies in one that others can pass through but not list.
type Folders struct {
	root   string
	logger *slog.Logger
	mu     sync.Mutex // for the making of elsewhere, and for offered

	offered map[string]bool // the folders that have been given the muster program
}

// NewFolders keeps runs' folders in root.
func NewFolders(root string, logger *slog.Logger) (*Folders, error) {
	return &Folders{root: root, logger: logger, offered: map[string]bool{}}, makeRoot(root)
}

func makeRoot(root string) error {
	for _, folder := range []string{root, filepath.Join(root, scratchFolders), filepath.Join(root, privateFolders)} {
		// Chmod overrules the umask.
		if err := errors.Join(os.MkdirAll(folder, 0o711), os.Chmod(folder, 0o711)); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folders) make(kind string, key agent.Key, owner isolate.Account) (string, error) {
	root, others := f.root, int(owner.UID) != os.Geteuid()
	if others && owner.As(func() error { return usable(root, unix.S_IFDIR) }) != nil {
		var err error
		if root, err = f.makeElsewhere(); err != nil {
			return "", err
		}
	}
	return makeOwn(filepath.Join(root, kind), key, owner)
}

// makeOwn makes a run's folder in parent.
func makeOwn(parent string, key agent.Key, owner isolate.Account) (string, error) {
	folder := filepath.Join(parent, keeper.Name(key))
	// It is there already if an agent died between making it and starting the run.
	err := os.MkdirAll(folder, 0o700)
	if err == nil && int(owner.UID) != os.Geteuid() {
		err = os.Chown(folder, int(owner.UID), int(owner.GID))
	}
	return folder, err
}

// elsewhere is empty unless the folder is there and is ours: were it cleaned
// away, anyone could make another of its name.
func (f *Folders) elsewhere() string {
	var stat unix.Stat_t
	folder, err := os.Readlink(filepath.Join(f.root, elsewhereLink))
	if err != nil || unix.Lstat(folder, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Geteuid() {
		return ""
	}
	return folder
}

func (f *Folders) makeElsewhere() (folder string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if folder = f.elsewhere(); folder == "" {
		if folder, err = os.MkdirTemp(elsewhereParent, "muster-"); err != nil {
			return "", err
		}
		link := filepath.Join(f.root, elsewhereLink)
		_ = os.Remove(link) // a stale one, if any
		if err := os.Symlink(folder, link); err != nil {
			return "", err
		}
		f.logger.Info("some accounts cannot reach the data directory, so their tasks' folders go elsewhere", "closed", f.root, "folder", folder)
	}
	return folder, makeRoot(folder)
}

func (f *Folders) roots() []string {
	if elsewhere := f.elsewhere(); elsewhere != "" {
		return []string{f.root, elsewhere}
	}
	return []string{f.root}
}

// Release removes the scratch folder of a run that has ended, and starts the
// days that its private folder is kept for.
func (f *Folders) Release(key agent.Key) error {
	var errs []error
	for _, root := range f.roots() {
		_ = os.Chtimes(filepath.Join(root, privateFolders, keeper.Name(key)), time.Time{}, time.Now()) // most runs have none
		errs = append(errs, removeAll(filepath.Join(root, scratchFolders, keeper.Name(key))))
	}
	return errors.Join(errs...)
}

// Stale lists the private folders whose days are over, and the scratch folders
// that were left behind, of runs that are not among live.
func (f *Folders) Stale(now time.Time, live []agent.Key) []string {
	spared := map[string]bool{}
	for _, key := range live {
		spared[keeper.Name(key)] = true
	}
	var stale []string
	for _, root := range f.roots() {
		for _, kind := range []string{scratchFolders, privateFolders} {
			entries, _ := os.ReadDir(filepath.Join(root, kind))
			for _, entry := range entries {
				info, err := entry.Info()
				if err == nil && !spared[entry.Name()] && (kind == scratchFolders || now.Sub(info.ModTime()) > PrivateKeptFor.Std()) {
					stale = append(stale, filepath.Join(root, kind, entry.Name()))
				}
			}
		}
	}
	return stale
}

// Discard removes every folder, for a node that will not be back.
func (f *Folders) Discard() error { return Remove(f.roots()...) }

// Remove removes folders that tasks have filled.
func Remove(folders ...string) error {
	var errs []error
	for _, folder := range folders {
		errs = append(errs, removeAll(folder))
	}
	return errors.Join(errs...)
}

// removeAll also removes read-only folders, such as Go's module cache, which
// only root can do as they are.
func removeAll(folder string) error {
	err := os.RemoveAll(folder)
	if !errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0 {
		return err
	}
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // a failure shows in the removal
		}
		return nil
	})
	return os.RemoveAll(folder)
}
