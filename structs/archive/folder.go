package archive

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/structs"
)

// Folder holds archives, each named by its digest. One that is there is whole.
type Folder string

// partial has the archives that are still being written.
const partial = ".partial"

// OpenFolder makes a folder if need be, and clears away what a crash left in it.
func OpenFolder(path string) (Folder, error) {
	unfinished := filepath.Join(path, partial)
	return Folder(path), errors.Join(os.RemoveAll(unfinished), os.MkdirAll(unfinished, 0o700))
}

// Path is where an archive is, if the folder has it. The digest must be valid.
func (f Folder) Path(digest structs.Digest) string { return filepath.Join(string(f), string(digest)) }

// Put stores an archive, if it has this digest and passes [Check]. Once it returns,
// the archive is on disk.
func (f Folder) Put(digest structs.Digest, content io.Reader) error {
	if err := digest.Validate(); err != nil {
		return InvalidError(err.Error())
	}
	file, err := renameio.NewPendingFile(f.Path(digest), renameio.WithTempDir(filepath.Join(string(f), partial)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // the next start clears it away
	sum := sha256.New()
	switch n, err := io.Copy(io.MultiWriter(file, sum), io.LimitReader(content, int64(MaxBytes)+1)); {
	case err != nil:
		return err
	case n > int64(MaxBytes):
		return ErrTooLarge
	case digestOf(sum) != digest:
		return fmt.Errorf("%w: %w", ErrDamaged, invalid("its SHA-256 is %s, and not %s", digestOf(sum), digest))
	}
	if err := Check(io.NewSectionReader(file, 0, int64(MaxBytes))); errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("it is not a whole tar archive")
	} else if err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return Sync(string(f))
}

// ErrDamaged marks content that is not what its digest names. Another copy may be sound.
var ErrDamaged = errors.New("it is damaged")

// ErrTooLarge refuses an archive of more than MaxBytes.
var ErrTooLarge = invalid("it is larger than the %v that an upload can hold", structs.MaxUploadBytes)

// Sync puts a file on disk, or the names in a folder.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
