package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

// keptFor is as long as the servers remember a finished job.
const keptFor = 30 * structs.Day

// Store is all the logs of one node. No task can reach them.
type Store struct {
	folder  string
	watcher watcher
}

// NewStore returns the store in a folder, which it makes when first needed.
func NewStore(folder string) *Store { return &Store{folder: folder} }

// Log names an allocation's log, whether or not that exists.
func (s *Store) Log(epoch structs.Epoch, alloc structs.AllocID) Log {
	return Log(filepath.Join(s.folder, fmt.Sprintf("%x-%d", epoch, alloc)))
}

// Open streams what a request asks for. The stream breaks when ctx ends.
func (s *Store) Open(ctx context.Context, request wire.LogRequest) (io.ReadCloser, error) {
	if request.Offset < 0 || request.Tail < 0 {
		return nil, errors.New("a log's offset and tail cannot be negative")
	}
	log := s.Log(request.Epoch, request.Alloc)
	ctx, cancel := context.WithCancel(ctx)
	var changed <-chan struct{}
	if request.Follow {
		var err error
		if changed, err = s.watcher.watch(ctx, log); err != nil {
			cancel()
			return nil, fmt.Errorf("following a log: %w", err)
		}
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer cancel()
		c := &cursor{log: log, out: bufio.NewWriterSize(writer, 32<<10), offset: request.Offset}
		writer.CloseWithError(c.serve(ctx, request, changed))
	}()
	return stream{reader, cancel}, nil
}

type stream struct {
	io.Reader
	cancel context.CancelFunc
}

func (s stream) Close() error {
	s.cancel()
	return nil
}

func (c *cursor) serve(ctx context.Context, request wire.LogRequest, changed <-chan struct{}) error {
	if request.Tail > 0 && request.Offset == 0 {
		if err := c.seekTail(request.Tail); err != nil {
			return err
		}
	}
	for {
		ended, err := c.catchUp()
		if err != nil {
			return err
		}
		if ended || !request.Follow {
			return errors.Join(c.send(view.LogChunk{Stream: view.LogEnd, Next: c.offset}), c.out.Flush())
		}
		if err := c.out.Flush(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Collect removes the logs that ended more than 30 days before now, and the
// folders that were made to follow runs that never came.
func (s *Store) Collect(now time.Time) error {
	entries, err := os.ReadDir(s.folder)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, entry := range entries {
		// Making the end mark was the last change to the folder.
		if info, err := entry.Info(); err != nil || now.Sub(info.ModTime()) < keptFor.Std() {
			continue
		}
		log := Log(filepath.Join(s.folder, entry.Name()))
		if starts, ended, err := log.list(); err == nil && (ended || len(starts) == 0) {
			errs = append(errs, os.RemoveAll(string(log)))
		}
	}
	return errors.Join(errs...)
}

// Close stops waking followers.
func (s *Store) Close() error { return s.watcher.close() }
