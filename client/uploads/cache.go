// Package uploads keeps the archives of uploaded folders on a node, so that each is
// fetched once however many tasks want it.
package uploads

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/archive"
)

// KeptBytes bounds a node's cache. Beyond it, what was used longest ago goes.
const KeptBytes = 10 * structs.GiB

// Cache is a node's archives. It is safe for concurrent use.
type Cache struct {
	folder archive.Folder
	keep   structs.Bytes

	mu      sync.Mutex
	fetches map[structs.Digest]*fetch
}

// fetch is one archive on its way, and those who wait for it.
type fetch struct {
	// wanting has the allocations that wait. The servers give an archive only for one that is live.
	wanting []structs.AllocID
	abandon context.CancelFunc
	done    chan struct{}
	err     error
}

// NewCache keeps up to keep bytes in a folder, beside what is in use.
func NewCache(path string, keep structs.Bytes) (*Cache, error) {
	folder, err := archive.OpenFolder(path)
	return &Cache{folder: folder, keep: keep, fetches: map[structs.Digest]*fetch{}}, err
}

// Open returns an allocation's archive, which it fetches from source if need be. It
// returns at once when ctx ends.
func (c *Cache) Open(ctx context.Context, source Source, digest structs.Digest, alloc structs.AllocID) (*os.File, error) {
	if err := digest.Validate(); err != nil {
		return nil, err
	}
	f := c.join(source, digest, alloc)
	defer c.leave(f, digest, alloc)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-f.done:
	}
	if f.err != nil {
		return nil, f.err
	}
	return os.Open(c.folder.Path(digest))
}

func (c *Cache) join(source Source, digest structs.Digest, alloc structs.AllocID) *fetch {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.fetches[digest]
	if f == nil {
		ctx, abandon := context.WithCancel(context.Background())
		f = &fetch{abandon: abandon, done: make(chan struct{})}
		c.fetches[digest] = f
		go func() {
			defer close(f.done)
			f.err = c.obtain(digest, &download{ctx: ctx, source: source, onBehalf: func() structs.AllocID { return c.newest(f) }})
		}()
	}
	f.wanting = append(f.wanting, alloc)
	return f
}

func (c *Cache) leave(f *fetch, digest structs.Digest, alloc structs.AllocID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.wanting = slices.DeleteFunc(f.wanting, func(id structs.AllocID) bool { return id == alloc }); len(f.wanting) == 0 {
		f.abandon()
		delete(c.fetches, digest)
	}
}

func (c *Cache) newest(f *fetch) structs.AllocID {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(f.wanting) == 0 {
		return 0
	}
	return f.wanting[len(f.wanting)-1]
}

func (c *Cache) obtain(digest structs.Digest, content *download) error {
	if err := os.Chtimes(c.folder.Path(digest), time.Time{}, time.Now()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer content.hangUp()
	defer c.evict()
	return c.folder.Put(digest, content)
}

// evict spares the archives that are waited for. One that is open needs no name.
func (c *Cache) evict() {
	entries, _ := os.ReadDir(string(c.folder)) // the next fetch tries again
	var held []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			held = append(held, info)
		}
	}
	slices.SortFunc(held, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	c.mu.Lock()
	defer c.mu.Unlock()
	room := c.keep
	for _, info := range held {
		digest := structs.Digest(info.Name())
		if room -= structs.Bytes(info.Size()); room < 0 && c.fetches[digest] == nil {
			_ = os.Remove(c.folder.Path(digest))
		}
	}
}
