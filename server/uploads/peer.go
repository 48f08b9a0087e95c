package uploads

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
)

// sharedPath is where servers find one another's shelves.
const sharedPath = "/shelf/"

// peer is another server's shelf.
type peer struct {
	id        string
	transport *http.Transport
}

func (p peer) read(ctx context.Context, i item) (io.ReadCloser, error) {
	return p.send(ctx, http.MethodGet, string(i), nil)
}

func (p peer) write(ctx context.Context, i item, content io.Reader) error {
	return done(p.send(ctx, http.MethodPut, string(i), io.NopCloser(content)))
}

func (p peer) renew(ctx context.Context, i item) error {
	return done(p.send(ctx, http.MethodPatch, string(i), nil))
}

func (p peer) jot(ctx context.Context, additions map[item][]byte) error {
	return p.post(ctx, "jot", additions)
}

func (p peer) expire(ctx context.Context, items []item) error { return p.post(ctx, "expire", items) }

func (p peer) list(ctx context.Context) (items []item, err error) {
	body, err := p.send(ctx, http.MethodGet, "list", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&items)
	return items, err
}

func (p peer) post(ctx context.Context, verb string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return done(p.send(ctx, http.MethodPost, verb, bytes.NewReader(body)))
}

func done(body io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	return body.Close()
}

func (p peer) send(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+p.id+sharedPath+path, body)
	if err != nil {
		return nil, err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusGone { // a server that is still starting says 404
		return nil, fs.ErrNotExist
	}
	why, _ := io.ReadAll(response.Body)
	return nil, errors.New(strings.TrimSpace(string(why)))
}

// share is the other end of a peer.
func share(own shelf) http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, handle func(http.ResponseWriter, *http.Request, item) error) {
		mux.HandleFunc(method+" "+sharedPath+path, func(w http.ResponseWriter, r *http.Request) {
			if err := handle(w, r, item(r.PathValue("kind")+"/"+r.PathValue("name"))); errors.Is(err, fs.ErrNotExist) {
				w.WriteHeader(http.StatusGone)
			} else if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	const anItem = "{kind}/{name}"
	route("PUT", anItem, func(_ http.ResponseWriter, r *http.Request, i item) error { return own.write(r.Context(), i, r.Body) })
	route("PATCH", anItem, func(_ http.ResponseWriter, r *http.Request, i item) error { return own.renew(r.Context(), i) })
	route("GET", anItem, func(w http.ResponseWriter, r *http.Request, i item) error {
		content, err := own.read(r.Context(), i)
		if err != nil {
			return err
		}
		defer content.Close()
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler) // so that a part is not taken for the whole
		}
		return nil
	})
	route("GET", "list", func(w http.ResponseWriter, r *http.Request, _ item) error {
		items, err := own.list(r.Context())
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(items)
	})
	route("POST", "jot", posted(own.jot))
	route("POST", "expire", posted(own.expire))
	return mux
}

func posted[T any](take func(context.Context, T) error) func(http.ResponseWriter, *http.Request, item) error {
	return func(_ http.ResponseWriter, r *http.Request, _ item) error {
		var value T
		if err := json.NewDecoder(r.Body).Decode(&value); err != nil {
			return err
		}
		return take(r.Context(), value)
	}
}
