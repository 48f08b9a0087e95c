package client

import (
	"context"
	"io"
	"sync"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/uploads"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

// Files is what a [Machine] also does if its tasks have real folders and output.
type Files interface {
	// FetchFrom says where uploads come from, before the first orders.
	FetchFrom(uploads.Source)
	// Tail returns the end of a run's log, as far as that comes after an offset.
	Tail(run agent.Key, offset int64) view.LogTail
	// Copy writes an archive of a run's file or folder.
	Copy(io.Writer, wire.CopyRequest) error
}

// uplink lets other goroutines than the loop make requests of the leader.
type uplink struct {
	mu       sync.Mutex
	link     *link // the latest, which may have ended
	replaced chan struct{}
}

func newUplink() *uplink { return &uplink{replaced: make(chan struct{})} }

func (u *uplink) set(l *link) {
	u.mu.Lock()
	defer u.mu.Unlock()
	close(u.replaced)
	u.link, u.replaced = l, make(chan struct{})
}

// await returns the connection to the leader, once there is one.
func (u *uplink) await(ctx context.Context) (*link, error) {
	for {
		u.mu.Lock()
		l, replaced := u.link, u.replaced
		u.mu.Unlock()
		if l != nil && l.ctx.Err() == nil {
			return l, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (u *uplink) fetch(ctx context.Context, request wire.UploadRequest) (io.ReadCloser, error) {
	l, err := u.await(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := wire.Ask(ctx, l.session, wire.Request{Upload: &request})
	if err != nil {
		return nil, err
	}
	return wire.FromParts(answer), nil
}
