package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

var streamNames = map[string]view.LogStream{"": 0, "stdout": view.LogStdout, "stderr": view.LogStderr}

// logFormat is how a caller wants a log.
type logFormat struct {
	chunks bool           // as view.LogChunks, and else as plain text
	only   view.LogStream // zero for all
}

func getLogs(x *exchange) error {
	p := &x.parameters
	request := wire.LogRequest{
		Epoch: x.State.Cluster().Epoch, Follow: p.flag("follow"),
		Offset: p.number("offset", math.MaxInt64), Tail: int(p.number("tail", math.MaxInt32)),
	}
	index, attempt := int(p.number("index", math.MaxInt32)), int(p.number("attempt", math.MaxInt32))
	only, known := streamNames[p.text("stream")]
	if !known {
		p.refuse("stream", "%q is neither stdout nor stderr", p.text("stream"))
	}
	if p.err != nil {
		return p.err
	}
	ctx, cancel := x.whileLeading()
	defer cancel()
	job, alloc, err := x.findAttempt(ctx, p.text("task"), index, attempt, request.Follow)
	if err != nil {
		return err
	}
	// A node that was never told to start it would wait for ever.
	request.Alloc, request.Follow = alloc.ID, request.Follow && !alloc.State.Final()
	log, err := x.openLog(ctx, alloc, request)
	if err != nil {
		return logProblem(x.State.Ledger(alloc.Node).Node, err)
	}
	defer log.Close()

	exact := url.Values{"task": {job.Spec.Tasks[alloc.Task].Name}, "index": {strconv.Itoa(alloc.Index)}, "attempt": {strconv.Itoa(alloc.Attempt)}}
	x.w.Header().Set("Content-Location", jobPath(job)+"/logs?"+exact.Encode())
	format, contentType := logFormat{only: only}, "text/plain; charset=utf-8"
	if strings.Contains(x.r.Header.Get("Accept"), view.LogType) {
		format.chunks, contentType = true, view.LogType
	}
	out := x.startStream(contentType)
	return out.end(x.copyLog(out, log, format))
}

// findAttempt finds an attempt of an instance of the request's job, or with 0 its
// latest. With wait, that may be one which is yet to be placed.
func (x *exchange) findAttempt(ctx context.Context, task string, index, attempt int, wait bool) (*structs.Job, *structs.Allocation, error) {
	job, err := x.job()
	if err != nil {
		return nil, nil, err
	}
	instance, err := query.FindInstance(job, task, index)
	if err == nil && wait {
		job, err = x.awaitJob(ctx, job, func(*structs.Job) bool { return x.State.Attempt(instance, attempt) != nil })
	}
	if err != nil {
		return nil, nil, err
	}
	if alloc := x.State.Attempt(instance, attempt); alloc != nil {
		return job, alloc, nil
	}
	name := fmt.Sprintf("%s.%d of job %d", job.Spec.Tasks[instance.Task].Name, index, job.ID)
	switch latest := x.State.Attempt(instance, 0); {
	case latest != nil:
		return nil, nil, problem(http.StatusNotFound, "%s has no attempt %d: its latest is %d", name, attempt, latest.Attempt)
	case job.State.Final():
		return nil, nil, problem(http.StatusNotFound, "%s never started, so it has no log", name)
	default:
		return nil, nil, problem(http.StatusNotFound, "%s has not started, so it has no log yet", name)
	}
}

// logProblem says why a node did not give a log. Only a 503 is worth retrying.
func logProblem(node *structs.Node, err error) error {
	switch _, refused := errors.AsType[wire.Refused](err); {
	case node.Presence == structs.NodeRemoved:
		return problem(http.StatusGone, "the log was on node %s, which has been removed", node.Name)
	case node.Presence == structs.NodeDown:
		return problem(http.StatusBadGateway, "the log is on node %s, which is down: it can be read once that is back", node.Name)
	case refused:
		return problem(http.StatusNotFound, "node %s cannot give the log: %v", node.Name, err)
	default:
		return problem(http.StatusServiceUnavailable, "the log is on node %s, which is not connected just now: try again shortly", node.Name)
	}
}

// copyLog sends a node's chunks on, all that have arrived together.
func (x *exchange) copyLog(out stream, log io.Reader, format logFormat) error {
	in := bufio.NewReaderSize(readerFunc(func(buffer []byte) (int, error) {
		if err := out.control.Flush(); err != nil {
			return 0, err
		}
		n, err := log.Read(buffer)
		if refusal := x.authorize(x.api.feed.State()); refusal != nil {
			return 0, refusal
		}
		return n, err
	}), logBufferBytes)
	var encoded []byte
	for chunk := (view.LogChunk{}); chunk.Stream != view.LogEnd; {
		if err := chunk.Read(in); err != nil {
			return err
		}
		encoded = format.append(encoded[:0], chunk)
		if _, err := out.ResponseWriter.Write(encoded); err != nil {
			return err
		}
	}
	return nil
}

// logBufferBytes is the most that one TLS record carries.
const logBufferBytes = 16 << 10

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }

func (f logFormat) append(buffer []byte, chunk view.LogChunk) []byte {
	switch {
	case f.only != 0 && chunk.Stream != f.only && chunk.Stream != view.LogEnd:
		return buffer
	case f.chunks:
		return chunk.Append(buffer)
	case chunk.Stream == view.LogNotice:
		return fmt.Appendf(buffer, "muster: %s\n", chunk.Data)
	default:
		return append(buffer, chunk.Data...)
	}
}
