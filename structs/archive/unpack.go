package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/muster/muster/structs"
)

// Check reads an upload's archive, and returns what [Unpack] would refuse in it.
func Check(r io.Reader) error {
	return walk(r, nil, asUpload(func(*tar.Header, io.Reader) error { return nil }))
}

// Unpack makes an upload's files in root.
func Unpack(root *os.Root, r io.Reader) error {
	u := &unpacker{root, make([]byte, bufferBytes)}
	return walk(bufio.NewReaderSize(r, bufferBytes), nil, asUpload(u.make))
}

type visitor func(header *tar.Header, content io.Reader) error

// walk visits an archive's entries, with clean names. None is outside the folder, or
// beneath a link. With skip, the archive may also say what was left out of it.
func walk(r io.Reader, skip func(error), visit visitor) error {
	links := map[string]bool{}
	for entries := tar.NewReader(r); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, tar.ErrHeader):
			return invalid("it is not a plain tar archive")
		case err != nil:
			return fmt.Errorf("reading the archive: %w", err)
		case header.Typeflag == tar.TypeXGlobalHeader && skip != nil:
			skip(errors.New(header.PAXRecords[skippedRecord]))
			continue
		case !filepath.IsLocal(header.Name):
			return invalid("the path %q leads out of the folder", header.Name)
		case header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeSymlink:
			return invalid("%q is not a file, a folder or a symbolic link", header.Name)
		}
		header.Name = path.Clean(header.Name)
		for above := header.Name; above != "."; above = path.Dir(above) {
			if links[above] {
				return invalid("the path %q goes through the link %q", header.Name, above)
			}
		}
		if header.Typeflag == tar.TypeSymlink {
			links[header.Name] = true
		}
		if err := visit(header, entries); err != nil {
			return err
		}
	}
}

// asUpload refuses what is past an upload's limits, or could not be made.
func asUpload(visit visitor) visitor {
	isFolder := map[string]bool{".": true}
	files, room := 0, int64(structs.MaxUploadBytes)
	return func(header *tar.Header, content io.Reader) error {
		if files++; files > MaxFiles || len(isFolder) > MaxFiles {
			return invalid("with %q it has more than the %d files that an upload can hold", header.Name, MaxFiles)
		}
		if room -= max(header.Size, 0); room < 0 {
			return invalid("with %q it has more than the %v that an upload can hold", header.Name, structs.MaxUploadBytes)
		}
		for name, folder := header.Name, header.Typeflag == tar.TypeDir; ; name, folder = path.Dir(name), true {
			was, seen := isFolder[name]
			if seen && was != folder {
				return invalid("with %q it has %q both as a file and as a folder", header.Name, name)
			} else if seen {
				break
			}
			isFolder[name] = folder
		}
		if err := checkLink(header); err != nil {
			return err
		}
		return visit(header, content)
	}
}

func checkLink(header *tar.Header) error {
	if header.Typeflag == tar.TypeSymlink && !staysInside(header.Name, header.Linkname) {
		return invalid("the link %q leads out of the folder, to %q", header.Name, header.Linkname)
	}
	return nil
}

type unpacker struct {
	root   *os.Root
	buffer []byte
}

func (u *unpacker) make(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return u.root.MkdirAll(header.Name, 0o755)
	}
	mode := uploadMode(header.FileInfo().Mode())
	// Nothing is read from content until the name has been made.
	err := u.create(header, mode, content)
	switch {
	case errors.Is(err, fs.ErrNotExist): // other programs' archives need not list folders
		err = u.root.MkdirAll(path.Dir(header.Name), 0o755)
	case errors.Is(err, fs.ErrExist):
		err = u.root.Remove(header.Name)
	default:
		return err
	}
	if err != nil {
		return err
	}
	return u.create(header, mode, content)
}

func (u *unpacker) create(header *tar.Header, mode fs.FileMode, content io.Reader) error {
	if header.Typeflag == tar.TypeSymlink {
		return u.root.Symlink(header.Linkname, header.Name)
	}
	file, err := u.root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	// A bare writer, or the file would make a buffer of its own each time.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer)
	return errors.Join(err, file.Close())
}
