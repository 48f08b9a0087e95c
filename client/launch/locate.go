package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// noFolderError says why a task that named no folder has none to start in.
type noFolderError struct{ error }

func (n *Node) findFolder(workdir, submitDir string, user *account) (string, error) {
	switch {
	case workdir == "" && submitDir == "":
		return "", noFolderError{errors.New("the job names no folder")}
	case !filepath.IsAbs(workdir) && submitDir == "":
		return "", taskError("workdir %q is relative, and the job was submitted from no folder: give the whole path", workdir)
	}
	folder := resolve(submitDir, workdir)
	switch err := usable(folder, unix.S_IFDIR); {
	case err == nil:
		return folder, nil
	case workdir == "":
		return "", noFolderError{fmt.Errorf("%s cannot enter the folder %q on %s (%w)", user.name, folder, n.Name, err)}
	default:
		return "", taskError("%s cannot enter the workdir %q on %s: %v", user.name, folder, n.Name, err)
	}
}

// findProgram looks for a command as a shell does.
func (n *Node) findProgram(command, folder, path string, user *account) (string, error) {
	candidates, where := []string{resolve(folder, command)}, fmt.Sprintf("from the folder %q", folder)
	if !strings.Contains(command, "/") {
		candidates, where = nil, fmt.Sprintf("on the PATH %q", path)
		for entry := range strings.SplitSeq(path, ":") {
			candidates = append(candidates, resolve(folder, cmp.Or(entry, ".")+"/"+command))
		}
	}
	failure := &TaskError{new(127), fmt.Sprintf("the command %q was not found for %s on %s, %s", command, user.name, n.Name, where)}
	if strings.Contains(command, " ") {
		failure.Message += ": give each argument as a word of its own"
	}
	for _, candidate := range candidates {
		switch err := usable(candidate, unix.S_IFREG); {
		case err == nil:
			return candidate, nil
		case *failure.ExitCode == 127 && errors.Is(err, errNotExecutable):
			failure = &TaskError{new(126), fmt.Sprintf("%s may not run %q on %s: it must be a file with execute permission", user.name, candidate, n.Name)}
		}
	}
	return "", failure
}

// resolve does not clean the path, since ".." after a link is the kernel's to
// follow.
func resolve(folder, path string) string {
	switch {
	case path == "":
		return folder
	case filepath.IsAbs(path):
		return path
	}
	return strings.TrimSuffix(folder, "/") + "/" + strings.TrimPrefix(path, "./")
}

var errNotExecutable = errors.New("permission denied")

// usable checks that path is a program to run or a folder to enter.
func usable(path string, kind uint32) error {
	var stat unix.Stat_t
	switch err := unix.Stat(path, &stat); {
	case err != nil:
		return err
	case kind == unix.S_IFDIR && stat.Mode&unix.S_IFMT != kind:
		return unix.ENOTDIR
	case stat.Mode&unix.S_IFMT != kind, unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS) != nil:
		return errNotExecutable
	}
	return nil
}
