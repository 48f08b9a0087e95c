package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/client/uploads"
	"github.com/muster/muster/structs/archive"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

// FetchFrom says where uploads come from. It must be called before the first orders.
func (m *Machine) FetchFrom(source uploads.Source) { m.source = source }

// Tail returns the end of a run's log, as far as that comes after an offset.
func (m *Machine) Tail(run agent.Key, offset int64) view.LogTail {
	return m.node.Logs.Log(run.Epoch, run.Alloc).Tail(offset)
}

// Copy writes an archive of a run's file or folder.
func (m *Machine) Copy(w io.Writer, request wire.CopyRequest) error { return m.node.Copy(w, request) }

// unpack gives a run its copy of its job's upload, if there is one, unless ctx ends first.
func (m *Machine) unpack(ctx context.Context, allocation *agent.Launch) error {
	upload := allocation.Job.Spec.Upload
	if upload == nil {
		return nil
	}
	file, err := m.uploads.Open(ctx, m.source, upload.Digest, allocation.ID)
	if err != nil {
		return blameUpload(fmt.Errorf("fetching upload %.12s: %w", upload.Digest, err))
	}
	defer file.Close()
	if err := m.node.Unpack(allocation, archive.Watch(file, func(int) error { return ctx.Err() })); err != nil {
		return blameUpload(fmt.Errorf("unpacking upload %.12s: %w", upload.Digest, err))
	}
	return nil
}

// blameUpload makes the task's own what would go as wrong on any other node.
func blameUpload(err error) error {
	invalid := errors.As(err, new(archive.InvalidError)) && !errors.Is(err, archive.ErrDamaged)
	if invalid || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		return &launch.TaskError{Message: err.Error()}
	}
	return err
}
