package uploads

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Source asks the leader for an archive, and waits for a connection if there is none.
// What it returns ends with [io.EOF] only if the archive is whole. A [wire.Refused]
// is the leader's own answer.
type Source func(context.Context, wire.UploadRequest) (io.ReadCloser, error)

const (
	firstPause = 50 * time.Millisecond
	maxPause   = 2 * time.Second
	// maxRefusals in a row take about 9 seconds, in which a server that has the
	// archive can restart.
	maxRefusals = 10
)

// download reads an archive, and goes on from the same byte when a connection breaks.
type download struct {
	ctx      context.Context //nolint:containedctx // a reader has no other way to get one
	source   Source
	onBehalf func() structs.AllocID

	stream io.ReadCloser // nil between connections
	offset int64
}

func (d *download) Read(buffer []byte) (int, error) {
	for pause, refusals := firstPause, 0; ; pause = min(2*pause, maxPause) {
		n, err := d.read(buffer)
		if n > 0 || err == nil {
			return n, nil
		}
		if errors.As(err, new(wire.Refused)) {
			refusals++
		}
		if err == io.EOF || refusals == maxRefusals { //nolint:errorlint // a broken connection may wrap it
			return 0, err
		}
		d.hangUp()
		select {
		case <-time.After(pause):
		case <-d.ctx.Done():
			return 0, d.ctx.Err()
		}
	}
}

func (d *download) read(buffer []byte) (int, error) {
	if d.stream == nil {
		stream, err := d.source(d.ctx, wire.UploadRequest{Alloc: d.onBehalf(), Offset: d.offset})
		if err != nil {
			return 0, fmt.Errorf("asking the leader: %w", err)
		}
		d.stream = stream
	}
	n, err := d.stream.Read(buffer)
	d.offset += int64(n)
	return n, err
}

func (d *download) hangUp() {
	if d.stream != nil {
		d.stream.Close()
		d.stream = nil
	}
}
