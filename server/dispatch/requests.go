package dispatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hashicorp/yamux"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// answerRequests serves the streams that a node opens, until its session ends.
func (d *Dispatcher) answerRequests(ctx context.Context, session *yamux.Session, node structs.NodeID) {
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return
		}
		go wire.Answer(ctx, stream, func(ctx context.Context, request wire.Request) (io.ReadCloser, error) {
			switch {
			case request.Session != nil:
				return nil, errors.New("a server has no sessions")
			case request.Upload != nil:
				return d.openUpload(ctx, node, request.Upload)
			default:
				return http.NoBody, d.Uploads.AddTails(ctx, node, request.Tails)
			}
		})
	}
}

// openUpload gives a node the upload of one of its own live allocations, and no other.
func (d *Dispatcher) openUpload(ctx context.Context, node structs.NodeID, request *wire.UploadRequest) (io.ReadCloser, error) {
	state := d.Feed.State()
	alloc := state.LiveAllocation(node, request.Alloc)
	if alloc == nil {
		return nil, fmt.Errorf("the node has no live allocation %d", request.Alloc)
	}
	upload := state.Job(alloc.Job).Spec.Upload
	if upload == nil {
		return nil, errors.New("the job has no upload")
	}
	return wire.InParts(func(w io.Writer) error { return d.Uploads.Send(ctx, w, upload.Digest, request.Offset) }), nil
}

// Copy streams an archive of an allocation's files from its node, until ctx ends.
func (d *Dispatcher) Copy(ctx context.Context, id structs.NodeID, request wire.CopyRequest) (io.ReadCloser, error) {
	c := d.connection(id)
	if c == nil {
		return nil, ErrNotConnected
	}
	answer, err := wire.Ask(ctx, c.session, wire.Request{Copy: &request})
	if err != nil {
		return nil, err
	}
	return wire.FromParts(answer), nil
}
