package launch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/structs/archive"
	"github.com/muster/muster/structs/wire"
)

// Copy writes an archive of a file or folder of a run. It reads with the rights of the
// run's account, and follows no link out of the run's folder.
func (n *Node) Copy(w io.Writer, request wire.CopyRequest) error {
	user, err := n.accounts.find(request.Account, n.Name)
	if err != nil {
		return err
	}
	folder := request.Folder
	if folder == "" {
		if folder, err = n.Logs.Log(request.Epoch, request.Alloc).Folder(); err != nil {
			return errors.New("the attempt has no folder: it has not started")
		}
	}
	return user.As(func() error {
		// Links are followed by their text: the kernel would follow those in /proc/self
		// to wherever this process can reach.
		plain, err := filepath.EvalSymlinks(folder)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the folder %q is gone: one that Muster made for an attempt stays for %v after its end", folder, PrivateKeptFor)
		} else if err != nil {
			return err
		}
		root, err := os.OpenRoot(plain)
		if err != nil {
			return err
		}
		defer root.Close()
		err = archive.PackPath(w, root, request.Path)
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			return fmt.Errorf("%s cannot read %q in %q: %w", user.name, failure.Path, folder, failure.Err)
		}
		return err
	})
}
