package sdk

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/session"
	"github.com/muster/muster/structs/view"
)

// request is one call to the API, which may be sent several times.
type request struct {
	method  string
	path    string // where {} stands for name
	name    string
	query   url.Values
	body    any
	accept  string
	slow    bool // the server may take any time to answer
	upgrade bool // to a session
	// content makes, for each try, a body that is not JSON.
	content func() io.Reader

	// These are set by prepare.
	encoded []byte
	key     string
}

// prepare fixes all that must be the same each time r is sent.
func (r *request) prepare(ctx context.Context) (err error) {
	if strings.Contains(r.path, "{}") {
		if err := structs.CheckName(r.name); err != nil {
			return err
		}
	}
	if r.method != http.MethodGet {
		if r.key, _ = ctx.Value(idempotencyKey{}).(string); r.key == "" {
			r.key = rand.Text()
		}
	}
	if r.body != nil {
		r.encoded, err = json.Marshal(r.body)
	}
	return err
}

// roundTrip sends r to one server. A refusal comes back as a [*view.Problem].
func (c *Client) roundTrip(ctx context.Context, address string, r *request) (*http.Response, error) {
	target := "https://" + address + strings.Replace(r.path, "{}", url.PathEscape(r.name), 1)
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	var body io.Reader = bytes.NewReader(r.encoded)
	if r.content != nil {
		body = r.content()
	}
	message, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	message.Header["Authorization"] = c.authorization
	message.Header["User-Agent"] = nil
	if r.key != "" {
		message.Header[view.KeyHeader] = []string{r.key}
	}
	if r.encoded != nil {
		message.Header["Content-Type"] = []string{"application/json"}
	}
	if r.accept != "" {
		message.Header["Accept"] = []string{r.accept}
	}
	transport := c.calls
	if r.slow {
		transport = c.streams
	}
	if r.upgrade {
		transport = c.sessions
		session.SetUpgrade(message.Header)
	}
	response, err := transport.RoundTrip(message)
	if err != nil {
		if ctx.Err() == nil || errors.Is(err, errNoConnection) {
			c.servers.failed(address)
		}
		return nil, err
	}
	c.servers.answered(address, response.Header)
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, readProblem(address, response)
	}
	return response, nil
}

func readProblem(address string, response *http.Response) *view.Problem {
	problem := &view.Problem{}
	if err := decode(response, problem); err != nil || problem.Detail == "" {
		problem.Title = http.StatusText(response.StatusCode)
		problem.Detail = fmt.Sprintf("%s answered %s", address, response.Status)
	}
	problem.Status = response.StatusCode
	return problem
}

// decode reads the whole body, so that its connection can be used again.
func decode(response *http.Response, into any) error {
	data, err := io.ReadAll(response.Body)
	if err != nil || len(data) == 0 {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return final{fmt.Errorf("the server's answer cannot be read, so it may be of another version: %w", err)}
	}
	return nil
}

// call sends r and returns its answer.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var answer T
	err := c.send(ctx, &r, c.newBackoff(1), func(response *http.Response) error { return decode(response, &answer) })
	return answer, err
}

// list yields the items of a list, and fetches each page as it is reached.
func list[T any](ctx context.Context, c *Client, first request) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for r, more := first, true; more; {
			var page []T
			var link string
			err := c.send(ctx, &r, c.newBackoff(1), func(response *http.Response) error {
				link, _, more = strings.Cut(strings.TrimPrefix(response.Header.Get("Link"), "<"), `>; rel="next"`)
				return decode(response, &page)
			})
			if err == nil && more {
				err = r.moveTo(link)
			}
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// moveTo points r at a path and query that a server gave.
func (r *request) moveTo(reference string) error {
	target, err := url.ParseRequestURI(reference)
	if err != nil {
		return final{fmt.Errorf("the server gave a bad link: %w", err)}
	}
	r.path, r.query = target.EscapedPath(), target.Query()
	return nil
}

// Collect gathers all of a list. It returns an empty slice, not nil, for an
// empty list.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	all := []T{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
