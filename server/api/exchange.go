package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"sync"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// exchange is one request and the means to answer it.
type exchange struct {
	api   *API
	route *route
	w     http.ResponseWriter
	r     *http.Request

	credential auth.Credential
	parameters parameters
	// content is a write's method, target and body: what an idempotency key is tied
	// to. Both it and body are reused once the handler returns.
	content, body []byte

	term      *consensus.Term // nil unless this server answers as the leader
	committed bool            // a command of this request has been through the log
	// Reader has the caller, and the state in which they were last authorized.
	query.Reader
}

// maxKeyBytes is room for any UUID or hash.
const maxKeyBytes = 256

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (a *API) serve(w http.ResponseWriter, r *http.Request, route *route, knownParameters []string) {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()

	x := &exchange{api: a, route: route, w: w, r: r, Reader: query.Reader{Usage: a.usage}}
	err := x.receive(buffer, knownParameters)
	if err == nil {
		err = x.deliver()
	}
	if err == nil {
		return
	}
	if r.Context().Err() != nil && !errors.Is(err, errUncertain) {
		err = problem(http.StatusServiceUnavailable, "this server is stopping") // or the caller has gone, and will not hear
	}
	refusal := asProblem(err)
	if refusal.Status == http.StatusInternalServerError {
		a.config.Logger.Error("a request failed", "route", route.pattern, "error", err)
	}
	writeProblem(w, refusal)
}

// receive takes in the request, and refuses what any server can see to be wrong.
func (x *exchange) receive(buffer *bytes.Buffer, knownParameters []string) (err error) {
	r := x.r
	if x.route.permission != auth.Anyone {
		if x.credential, err = auth.ParseBearer(r.Header.Get("Authorization"), x.api.config.Identity.Keys.Secret); err != nil {
			return err
		}
	}
	if x.parameters, err = parseParameters(r.URL.RawQuery, knownParameters); err != nil || x.reads() || x.route.venue == hereUnread {
		return err
	}
	if len(x.idempotencyKey()) > maxKeyBytes {
		return problem(http.StatusBadRequest, "an %s has at most %d bytes", view.KeyHeader, maxKeyBytes)
	}
	for _, part := range [...]string{r.Method, r.URL.EscapedPath(), r.URL.RawQuery} {
		buffer.WriteString(part)
		buffer.WriteByte('\n')
	}
	head := buffer.Len()
	err = readBody(x.w, r, buffer)
	x.content, x.body = buffer.Bytes(), buffer.Bytes()[head:]
	return err
}

func (x *exchange) reads() bool {
	return x.r.Method == http.MethodGet || x.r.Method == http.MethodHead
}

func (x *exchange) idempotencyKey() string { return x.r.Header.Get(view.KeyHeader) }

// authorize checks the route's permission in a state, and moves x on to that state.
func (x *exchange) authorize(state *fsm.State) (err error) {
	x.State = state
	x.Caller, err = x.credential.Authorize(state, structs.Now(), x.route.permission)
	return err
}

// answer runs the route on this server's state.
func (x *exchange) answer() error {
	if err := x.authorize(x.api.feed.State()); err != nil {
		return err
	}
	return x.route.handle(x)
}

// key is the write's idempotency key. Joins have none: they are harmless to repeat.
func (x *exchange) key() fsm.Key {
	if x.Caller.User == nil {
		return fsm.Key{}
	}
	return fsm.NewKey(x.Caller.User.Name, x.idempotencyKey(), x.content)
}

// repeated reports whether the write's key has been used. Proposing the write then
// only fetches its first result, so what has changed since is no ground to refuse.
func (x *exchange) repeated() bool {
	_, used := x.State.Replay(x.key())
	return used
}

// propose commits a write, and moves x on to a state that has it.
func (x *exchange) propose(op fsm.Op) (fsm.Result, error) {
	result, err := x.term.Propose(x.r.Context(), fsm.Command{Time: structs.Now(), Key: x.key(), Op: op})
	if err != nil {
		return result, x.leaderLost()
	}
	x.State, x.committed = x.api.feed.State(), true
	return result, result.Err
}

// Header values are shared between responses, to save making them each time.
var (
	jsonType = []string{"application/json"}
	noSniff  = []string{"nosniff"}
	noStore  = []string{"no-store"}
)

func (x *exchange) reply(status int, body any) error {
	writeJSON(x.w, status, jsonType, body)
	return nil
}

// replyPage answers with one page of a list. Unless it is the last, from says where
// the next one starts.
func (x *exchange) replyPage(items any, path, from string) error {
	if from != "" {
		next := url.Values{"from": {from}}
		for name, value := range x.parameters.values {
			if name != "from" {
				next[name] = value
			}
		}
		x.w.Header().Set("Link", "<"+path+"?"+next.Encode()+`>; rel="next"`)
	}
	return x.reply(http.StatusOK, items)
}

func writeJSON(w http.ResponseWriter, status int, contentType []string, body any) {
	w.Header()["Content-Type"] = contentType
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}

// stream is a response that is sent as it is made.
type stream struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (x *exchange) startStream(contentType string) stream {
	header := x.w.Header()
	header.Set("Content-Type", contentType)
	header["X-Content-Type-Options"] = noSniff
	x.w.WriteHeader(http.StatusOK)
	return newStream(x.w)
}

func newStream(w http.ResponseWriter) stream { return stream{w, http.NewResponseController(w)} }

// Write sends data at once.
func (s stream) Write(data []byte) (int, error) {
	n, err := s.ResponseWriter.Write(data)
	if err == nil {
		err = s.control.Flush()
	}
	return n, err
}

// end closes the stream. After an error it breaks the connection, so that nobody
// takes a part of the stream for the whole.
func (stream) end(err error) error {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}
