package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
)

// giveAccess lets a task use the command line on its own job: it writes the task's
// config, and returns a folder with the program in it.
func (n *Node) giveAccess(own variables, launch *agent.Launch, user *account) (bin string, err error) {
	access := launch.Access
	config, err := json.Marshal(map[string]any{"servers": access.Servers, "ca": access.CA, "token": access.Key.Token(access.Node, launch.ID).Text()})
	if err != nil {
		return "", err
	}
	scratch := own["MUSTER_SCRATCH"]
	path := filepath.Join(scratch, ".muster.json")
	if err := user.As(func() error { return os.WriteFile(path, config, 0o600) }); err != nil {
		return "", fmt.Errorf("writing its credential: %w", err)
	}
	own["MUSTER_CONFIG"] = path
	// The root that has its scratch folder is one that it can reach.
	if bin, err = n.Folders.offerProgram(filepath.Dir(filepath.Dir(scratch)), user); err != nil {
		return "", fmt.Errorf("putting the muster program within its reach: %w", err)
	}
	return bin, nil
}

// offerProgram returns a folder beneath root that has this program and nothing else.
// That is a link if the account can follow one, and else a copy. Each is made once for
// each start of the client, so it is of the client's version.
func (f *Folders) offerProgram(root string, user *account) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	folder, place := filepath.Join(root, "linked"), func(path string) error { return renameio.Symlink(self, path) }
	if int(user.UID) != os.Geteuid() && user.As(func() error { return usable(self, unix.S_IFREG) }) != nil {
		folder, place = filepath.Join(root, "copied"), copySelf
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.offered[folder] {
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755), place(filepath.Join(folder, "muster"))); err != nil {
			return "", err
		}
		f.offered[folder] = true
	}
	return folder, nil
}

func copySelf(path string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	copied, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	defer copied.Cleanup() //nolint:errcheck // it only tidies up after a failure
	if _, err := io.Copy(copied, self); err != nil {
		return err
	}
	return copied.CloseAtomicallyReplace()
}
