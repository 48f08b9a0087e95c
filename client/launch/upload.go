package launch

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs/archive"
)

// Unpack makes a run's own copy of its job's upload, as the run's account.
func (n *Node) Unpack(launch *agent.Launch, content io.Reader) error {
	user, err := n.accounts.find(launch.Job.Account, n.Name)
	if err != nil {
		return err
	}
	folder, err := n.baseFolder(launch, user)
	if err != nil {
		return err
	}
	return user.As(func() error {
		root, err := os.OpenRoot(folder)
		if err != nil {
			return err
		}
		defer root.Close()
		return archive.Unpack(root, content)
	})
}

// baseFolder is where a run starts unless it has a workdir, and what a relative
// workdir is in: its copy of the upload, or else where its job was submitted from.
func (n *Node) baseFolder(launch *agent.Launch, user *account) (string, error) {
	if launch.Job.Spec.Upload == nil {
		return launch.Job.Spec.SubmitDir, nil
	}
	if n.Copies != "" {
		if err := user.As(func() error { return usable(n.Copies, unix.S_IFDIR) }); err != nil {
			return "", taskError("%s cannot reach %s, where its copy of the upload goes: %v", user.name, n.Copies, err)
		}
		return makeOwn(n.Copies, launch.Key(), user.Account)
	}
	folder, err := n.Folders.make(privateFolders, launch.Key(), user.Account)
	if err != nil {
		return "", fmt.Errorf("making a folder for it: %w", err)
	}
	return folder, nil
}
