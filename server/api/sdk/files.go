package sdk

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/muster/muster/structs/view"
)

// CopyOptions picks one allocation of a job, and a file or folder of it.
type CopyOptions struct {
	Task    string // by default, the leader, or else the first that is no helper
	Index   *int   // by default, the lowest
	Attempt int    // by default, the latest
	Path    string // from the task's folder, or starting with MUSTER_OUTPUT
}

// Copy gives unpack a tar archive of a file or folder. When a connection breaks, it calls
// unpack again with a new one.
func (c *Client) Copy(ctx context.Context, job string, options CopyOptions, unpack func(io.Reader) error) error {
	r := request{method: http.MethodGet, path: "/v1/jobs/{}/files", name: job, query: url.Values{}, slow: true}
	set(r.query, "task", options.Task)
	if options.Index != nil {
		r.query.Set("index", strconv.Itoa(*options.Index))
	}
	set(r.query, "attempt", options.Attempt)
	set(r.query, "path", options.Path)
	return c.send(ctx, &r, c.newBackoff(1), func(response *http.Response) error {
		body := &download{Reader: response.Body}
		err := unpack(body)
		if err == nil {
			_, _ = io.Copy(io.Discard, body) // the trailer comes last
		}
		switch why := response.Trailer.Get(view.ErrorTrailer); {
		case why != "":
			return final{errors.New(why)}
		case body.broken != nil:
			return body.broken
		case err != nil:
			return final{err}
		}
		return nil
	})
}

// download tells a connection's failure from that of its reader.
type download struct {
	io.Reader
	broken error
}

func (d *download) Read(buffer []byte) (int, error) {
	n, err := d.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		d.broken = err
	}
	return n, err
}
