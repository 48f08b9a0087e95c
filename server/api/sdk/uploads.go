package sdk

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Upload stores an archive, so that the caller's jobs can name its digest. It sends
// nothing if the caller has stored it before. Each try reads a new content.
func (c *Client) Upload(ctx context.Context, digest structs.Digest, content func() io.Reader) error {
	r := request{method: http.MethodGet, path: "/v1/uploads/{}", name: string(digest), slow: true}
	_, err := call[structs.Upload](ctx, c, r)
	if problem, refused := errors.AsType[*view.Problem](err); refused && problem.Status == http.StatusNotFound {
		r.method, r.content = http.MethodPut, content
		_, err = call[structs.Upload](ctx, c, r)
	}
	return err
}
