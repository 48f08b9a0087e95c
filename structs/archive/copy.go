package archive

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// UnpackPath makes the file or folder of a [PackPath] in root, under the name as and
// over what is there. It tells skip of each file that could not be packed, and of each
// link that leads out of the copy, which it leaves out.
func UnpackPath(root *os.Root, r io.Reader, as string, skip func(error)) error {
	u := &unpacker{root, make([]byte, bufferBytes)}
	return walk(r, skip, func(header *tar.Header, content io.Reader) error {
		within, found := strings.CutPrefix(header.Name+"/", copyName+"/")
		header.Name = path.Clean(within)
		if !found || header.Name == "." && header.Typeflag == tar.TypeSymlink {
			return invalid("the archive has %q, which is not what was asked for", header.Name)
		}
		if err := checkLink(header); err != nil {
			skip(err)
			return nil
		}
		header.Name = path.Join(as, header.Name)
		return u.replace(header, content)
	})
}

// replace leaves what has the entry's name as it is until the entry is whole.
func (u *unpacker) replace(header *tar.Header, content io.Reader) error {
	mode := header.FileInfo().Mode()
	if old, err := u.root.Lstat(header.Name); err == nil && old.Mode().Type() != mode.Type() {
		return fmt.Errorf("%q is %s, which %s does not replace: remove it, or copy to another place",
			filepath.Join(u.root.Name(), header.Name), kindOf(old.Mode()), kindOf(mode))
	}
	if mode.IsDir() {
		return u.root.MkdirAll(header.Name, 0o755)
	}
	beside := *header
	beside.Name = path.Join(path.Dir(header.Name), ".muster-"+rand.Text())
	err := u.create(&beside, mode.Perm(), content)
	if err == nil {
		err = u.root.Rename(beside.Name, header.Name)
	}
	if err == nil {
		return nil
	}
	_ = u.root.Remove(beside.Name) // it may never have been made
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("copying to %q: %w", filepath.Join(u.root.Name(), header.Name), err)
}

func kindOf(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "a file"
	case fs.ModeDir:
		return "a folder"
	case fs.ModeSymlink:
		return "a link"
	default:
		return "a device, pipe or socket"
	}
}
