package host

import (
	"context"
	"fmt"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/uploads"
	"github.com/muster/muster/structs/archive"
)

// FetchFrom says where uploads come from. It must be called before the first orders.
func (m *Machine) FetchFrom(source uploads.Source) { m.source = source }

// unpack gives a run its copy of its job's upload, if there is one, unless ctx ends first.
func (m *Machine) unpack(ctx context.Context, allocation *agent.Launch) error {
	upload := allocation.Job.Spec.Upload
	if upload == nil {
		return nil
	}
	file, err := m.uploads.Open(ctx, m.source, upload.Digest, allocation.ID)
	if err != nil {
		return fmt.Errorf("fetching upload %.12s: %w", upload.Digest, err)
	}
	defer file.Close()
	if err := m.node.Unpack(allocation, archive.Watch(file, func(int) error { return ctx.Err() })); err != nil {
		return fmt.Errorf("unpacking upload %.12s: %w", upload.Digest, err)
	}
	return nil
}
