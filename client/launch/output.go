package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

// addOutput makes the job's output folder. A job that does not name it starts even if
// that fails, so that a broken share stops no more work than it must.
func (n *Node) addOutput(own variables, launch *agent.Launch, user *account) (notices []string, err error) {
	folder := launch.Job.Output
	if folder == "" {
		return nil, nil
	}
	if err = makeOutput(folder, user); err == nil {
		own[structs.OutputVariable] = folder
		return nil, nil
	}
	failure := taskError("%s has no %s on %s: %v", user.name, structs.OutputVariable, n.Name, err)
	if launch.Job.Spec.NamesOutput() {
		return nil, failure
	}
	return []string{failure.Message}, nil
}

// makeOutput makes STORAGE/USER/JOB, which every rank may be doing at once. It acts as
// the user, since on a share that squashes root, root can do less.
func makeOutput(folder string, user *account) error {
	usersFolder := filepath.Dir(folder)
	storage := filepath.Dir(usersFolder)
	attempt := func() error {
		var top, own unix.Stat_t
		// Were it made here, checkpoints would stay on a node whose share is not mounted.
		if err := unix.Stat(storage, &top); err != nil {
			return fmt.Errorf("the cluster's storage, %s, must be on every node: %w", storage, err)
		}
		if err := makePrivate(usersFolder); err != nil {
			return err
		}
		if err := unix.Lstat(usersFolder, &own); err != nil {
			return err
		}
		// Some shares show one owner for all their files.
		if own.Uid != user.UID && own.Uid != 0 && own.Uid != top.Uid {
			return fmt.Errorf("%s belongs to another account, uid %d", usersFolder, own.Uid)
		}
		return makePrivate(folder)
	}
	err := user.As(attempt)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0 {
		provide(usersFolder, user)
		err = user.As(attempt)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: give the account a folder %s, or open the storage to all with `chmod 1777`", err, usersFolder)
	}
	return err
}

func makePrivate(folder string) error {
	if err := os.Mkdir(folder, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// provide gives a user a folder in storage that only root can write to. It also finishes
// one that another node has made and is yet to hand over. A failure shows in what the user
// tries next.
func provide(folder string, user *account) {
	var stat unix.Stat_t
	if makePrivate(folder) != nil || unix.Lstat(folder, &stat) != nil || stat.Uid != 0 || stat.Mode&(unix.S_IFMT|0o077) != unix.S_IFDIR {
		return
	}
	if entries, err := os.ReadDir(folder); err == nil && len(entries) == 0 {
		_ = os.Lchown(folder, int(user.UID), int(user.GID))
	}
}
