package archive

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/muster/muster/structs"
)

// readFlags does not wait for a writer if a file has become a pipe since it was listed.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

const bufferBytes = 256 << 10

// Pack writes the archive. It tells step of the files' bytes as it reads them, and
// ends with step's error.
func (l *Listing) Pack(w io.Writer, step func(bytes int) error) (structs.Digest, error) {
	sum := sha256.New()
	p := newPacker(l.root, io.MultiWriter(w, sum), uploadMode, step)
	for _, e := range l.entries {
		if err := p.add(e.name, e); err != nil {
			return "", err
		}
	}
	err := p.close()
	return digestOf(sum), err
}

func digestOf(sum hash.Hash) structs.Digest { return structs.Digest(hex.EncodeToString(sum.Sum(nil))) }

// uploadMode keeps only whether a file is executable.
func uploadMode(mode fs.FileMode) fs.FileMode {
	if mode&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

const (
	copyName = "copy"
	// skippedRecord is the record of a global header that says what was left out.
	// Other readers of tar pass over it.
	skippedRecord = "comment"
)

// PackPath writes an archive of one file or folder in root, less what in the folder
// may not be read. In the archive it is named "copy".
func PackPath(w io.Writer, root *os.Root, source string) error {
	info, err := root.Stat(source)
	if err != nil {
		return err
	}
	p := newPacker(root, w, fs.FileMode.Perm, func(int) error { return nil })
	if err := p.addTree(source, entry{copyName, info}); err != nil {
		return err
	}
	return p.close()
}

type packer struct {
	root     *os.Root
	buffered *bufio.Writer
	tar      *tar.Writer
	mode     func(fs.FileMode) fs.FileMode
	step     func(int) error
	buffer   []byte
}

func newPacker(root *os.Root, w io.Writer, mode func(fs.FileMode) fs.FileMode, step func(int) error) *packer {
	buffered := bufio.NewWriterSize(w, bufferBytes)
	return &packer{root, buffered, tar.NewWriter(buffered), mode, step, make([]byte, bufferBytes)}
}

func (p *packer) close() error { return errors.Join(p.tar.Close(), p.buffered.Flush()) }

func (p *packer) addTree(source string, e entry) error {
	if err := p.add(source, e); err != nil || !e.info.IsDir() {
		return err
	}
	found, err := list(p.root, source)
	if err != nil {
		return err
	}
	for _, info := range found {
		inner := path.Join(source, info.Name())
		err := p.addTree(inner, entry{path.Join(e.name, info.Name()), info})
		if errors.Is(err, fs.ErrPermission) {
			why := fmt.Sprintf("the task's account may not read %q", inner)
			err = p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{skippedRecord: why}})
		}
		// A task that is running may remove what was just listed.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *packer) add(source string, e entry) error {
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: e.name + "/", Mode: 0o755})
	case fs.ModeSymlink:
		target, err := p.root.Readlink(source)
		if err != nil {
			return err
		}
		return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: e.name, Linkname: target, Mode: 0o777})
	default:
		return p.addFile(source, e.name)
	}
}

func (p *packer) addFile(source, name string) error {
	file, err := p.root.OpenFile(source, readFlags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%q is neither a file nor a folder", source)
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: int64(p.mode(info.Mode()))}
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.tar, Watch(io.LimitReader(file, header.Size), p.step), p.buffer)
	if err == nil && n < header.Size {
		err = fmt.Errorf("%q shrank while it was read: try again", source)
	}
	return err
}
