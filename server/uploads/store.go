// Package uploads keeps what is too large for the replicated log: the archives of
// uploaded folders, and the tails of attempts' output.
//
// Each is a file on every server's disk, and counts as stored once a majority of the
// voters has it. The replicated state says which are still needed, and the leader
// makes every disk match that.
package uploads

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/structs"
)

// The refusals of a Store.
var (
	// ErrMissing is also the answer for an upload that only others have sent.
	ErrMissing = errors.New("the servers do not have it")
	// ErrUnavailable means that too few servers answered, so another try may work.
	ErrUnavailable = errors.New("too few servers can be used just now")
)

// Store is one server's way to what the servers keep.
type Store struct {
	node      *consensus.Node
	logger    *slog.Logger
	disk      *disk
	temporary bool
	transport *http.Transport
	copies    singleflight.Group
	relay     relay

	// ctx ends when the store is closed. Copying goes on until then, since the
	// caller that began it waits only for a majority.
	ctx     context.Context //nolint:containedctx // it is the store's life
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open keeps files in dir, or if that is empty in a temporary folder.
func Open(dir string, logger *slog.Logger) (s *Store, err error) {
	s = &Store{logger: logger, temporary: dir == ""}
	if s.temporary {
		dir, err = os.MkdirTemp("", "muster-uploads-")
	}
	if err == nil {
		s.disk, err = openDisk(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("making the folder for uploads: %w", err)
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Start joins the store to those of the other servers. It comes before any other use.
func (s *Store) Start(node *consensus.Node) {
	s.node, s.transport = node, node.Share(sharedPath, share(s.disk))
	s.running.Go(s.settleTails)
}

// Close stops the copying.
func (s *Store) Close() error {
	s.stop()
	s.running.Wait()
	if s.temporary {
		return os.RemoveAll(s.disk.dir)
	}
	return nil
}

// Put stores an archive that a user sends. What is wrong with the archive itself
// comes back as an archive.InvalidError.
func (s *Store) Put(ctx context.Context, user string, digest structs.Digest, content io.Reader) error {
	if err := s.disk.archives.Put(digest, content); err != nil {
		return err
	}
	if err := s.disk.write(ctx, claimOf(digest, user), &bytes.Reader{}); err != nil {
		return err
	}
	return s.Confirm(ctx, user, digest)
}

// Confirm returns nil if the user has sent an archive, and a majority has it. It will
// then stay long enough for a job to name it.
func (s *Store) Confirm(ctx context.Context, user string, digest structs.Digest) error {
	items := []item{claimOf(digest, user), archiveOf(digest)}
	for _, i := range items {
		if err := s.fetch(ctx, i); err != nil {
			return err
		}
	}
	return s.onMajority(ctx, func(to server) error {
		for _, i := range items {
			err := s.renew(to, i)
			if errors.Is(err, fs.ErrNotExist) {
				err = s.copy(s.ctx, i, s.disk, to)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Send writes an archive from an offset on. The caller has checked who may read it.
func (s *Store) Send(ctx context.Context, w io.Writer, digest structs.Digest, offset int64) error {
	if err := s.fetch(ctx, archiveOf(digest)); err != nil {
		return err
	}
	file, err := os.Open(s.disk.archives.Path(digest))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.Seek(offset, io.SeekStart); err == nil {
		_, err = io.Copy(w, file)
	}
	return err
}
