package uploads

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/structs/archive"
	"github.com/muster/muster/structs/view"
)

// shelf is the items of one server: this one's disk, or a peer's. For an item that
// it lacks, the error is [fs.ErrNotExist].
type shelf interface {
	read(context.Context, item) (io.ReadCloser, error)
	// write returns once the item is on disk. A tail is added to what is there.
	write(context.Context, item, io.Reader) error
	// jot adds to tails, and does not wait for the disk.
	jot(context.Context, map[item][]byte) error
	// renew starts an item's grace again.
	renew(context.Context, item) error
	// expire removes those of the items whose grace is over.
	expire(context.Context, []item) error
	list(context.Context) ([]item, error)
}

// grace is how long an item stays although no job needs it, so that an upload can be
// submitted.
const grace = 24 * time.Hour

type disk struct {
	dir      string
	archives archive.Folder
	// mu keeps an item from expiring as it is renewed, and a tail from growing as it is trimmed.
	mu sync.Mutex
}

func openDisk(dir string) (*disk, error) {
	folder, err := archive.OpenFolder(filepath.Join(dir, archives))
	err = errors.Join(err, os.MkdirAll(filepath.Join(dir, claims), 0o700), os.MkdirAll(filepath.Join(dir, tails), 0o700))
	return &disk{dir: dir, archives: folder}, err
}

func (d *disk) path(i item) string { return filepath.Join(d.dir, string(i)) }

func (d *disk) read(_ context.Context, i item) (io.ReadCloser, error) { return os.Open(d.path(i)) }

func (d *disk) write(_ context.Context, i item, content io.Reader) error {
	if i.kind() == archives {
		return d.archives.Put(i.digest(), content)
	}
	data, err := io.ReadAll(content)
	if err == nil {
		err = d.append(i, data)
	}
	if err != nil {
		return err
	}
	return errors.Join(archive.Sync(d.path(i)), archive.Sync(filepath.Dir(d.path(i))))
}

func (d *disk) jot(_ context.Context, additions map[item][]byte) error {
	var errs []error
	for i, data := range additions {
		errs = append(errs, d.append(i, data))
	}
	return errors.Join(errs...)
}

// trimEvery is how much a tail's file grows between two trimmings.
const trimEvery = 4 * view.TailBytes

func (d *disk) append(i item, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	file, err := os.OpenFile(d.path(i), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if size/trimEvery == (size+int64(len(data)))/trimEvery {
		if _, err = file.Write(data); err != nil {
			_ = file.Truncate(size) // half a chunk would hide all that follows it
		}
		return err
	}
	old, err := os.ReadFile(d.path(i))
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.path(i), view.ParseTail(old, data).Encode(), 0o600, renameio.WithTempDir(filepath.Dir(d.path(i))))
}

func (d *disk) renew(_ context.Context, i item) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return os.Chtimes(d.path(i), time.Time{}, time.Now())
}

func (d *disk) expire(_ context.Context, items []item) error {
	var errs []error
	for _, i := range items {
		d.mu.Lock()
		if info, err := os.Stat(d.path(i)); err == nil && time.Since(info.ModTime()) > grace {
			errs = append(errs, os.Remove(d.path(i)))
		}
		d.mu.Unlock()
	}
	return errors.Join(errs...)
}

func (d *disk) list(context.Context) ([]item, error) {
	var items []item
	err := fs.WalkDir(os.DirFS(d.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if item(name).valid() {
			items = append(items, item(name))
		}
		return err
	})
	return items, err
}
