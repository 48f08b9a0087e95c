package sdk

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/muster/muster/structs/session"
)

// Instance picks one running instance of a job.
type Instance struct {
	Task  string // by default, the first
	Index int
}

// Exec runs a command inside an instance, and returns its exit code. It is never run
// twice: if the connection breaks, the command is killed, and the error is
// [session.ErrBroken].
func (c *Client) Exec(ctx context.Context, job string, in Instance, command session.Command, streams session.Streams) (int, error) {
	conn, err := c.upgrade(ctx, "/v1/jobs/{}/exec", job, in, url.Values{})
	if err != nil {
		return 0, err
	}
	return session.Exec(ctx, conn, command, streams)
}

// Forward opens a tunnel to one of an instance's ports, by its name or number.
func (c *Client) Forward(ctx context.Context, job string, in Instance, port string) (*session.Tunnel, error) {
	conn, err := c.upgrade(ctx, "/v1/jobs/{}/forward", job, in, url.Values{"port": {port}})
	if err != nil {
		return nil, err
	}
	return session.NewTunnel(conn)
}

func (c *Client) upgrade(ctx context.Context, path, job string, in Instance, query url.Values) (conn io.ReadWriteCloser, err error) {
	r := request{method: http.MethodGet, path: path, name: job, query: query, upgrade: true}
	set(r.query, "task", in.Task)
	set(r.query, "index", in.Index)
	err = c.send(ctx, &r, c.newBackoff(1), func(response *http.Response) error {
		if response.StatusCode != http.StatusSwitchingProtocols {
			return final{errors.New("the server did not start a session, so it may be of another version")}
		}
		conn, response.Body = response.Body.(io.ReadWriteCloser), http.NoBody
		return nil
	})
	return conn, err
}
