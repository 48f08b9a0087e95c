package api

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net/http"
	"path"
	"path/filepath"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/archive"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

func getFiles(x *exchange) error {
	p := &x.parameters
	index, attempt := int(p.number("index", math.MaxInt32)), int(p.number("attempt", math.MaxInt32))
	source, inOutput := structs.InOutput(p.text("path"))
	if source = path.Clean(source); !filepath.IsLocal(source) {
		p.refuse("path", "%q is outside the task's folder: give a path from there, or from %s", p.text("path"), structs.OutputVariable)
	}
	if p.err != nil {
		return p.err
	}
	ctx, cancel := x.whileLeading()
	defer cancel()
	job, alloc, err := x.findAttempt(ctx, p.text("task"), index, attempt, false)
	if err != nil {
		return err
	}
	request := wire.CopyRequest{Epoch: x.State.Cluster().Epoch, Alloc: alloc.ID, Account: job.Account, Path: source}
	if inOutput {
		if request.Folder = x.State.Cluster().Output(job); request.Folder == "" {
			return problem(http.StatusNotFound, "job %d has no %s, since the cluster has no storage", job.ID, structs.OutputVariable)
		}
	}
	node := x.State.Ledger(alloc.Node).Node
	files, err := x.api.config.Nodes.Copy(ctx, alloc.Node, request)
	if err != nil {
		return filesProblem(node, err)
	}
	defer files.Close()
	content := bufio.NewReader(archive.Watch(files, func(int) error { return x.authorize(x.api.feed.State()) }))
	if _, err := content.Peek(1); err != nil {
		return filesProblem(node, err)
	}
	x.w.Header().Set("Trailer", view.ErrorTrailer)
	out := x.startStream("application/x-tar")
	_, err = io.Copy(out, content)
	if errors.As(err, new(wire.Refused)) {
		x.w.Header().Set(view.ErrorTrailer, filesProblem(node, err).Error())
		return nil
	}
	return out.end(err)
}

// filesProblem says why a node did not give files. Only a 503 is worth retrying.
func filesProblem(node *structs.Node, err error) error {
	switch {
	case errors.As(err, new(wire.Refused)):
		return problem(http.StatusNotFound, "on node %s: %v", node.Name, err)
	case node.Presence == structs.NodeRemoved:
		return problem(http.StatusGone, "the files were on node %s, which has been removed", node.Name)
	case node.Presence == structs.NodeDown:
		return problem(http.StatusBadGateway, "the files are on node %s, which is down: they can be copied once that is back", node.Name)
	default:
		return problem(http.StatusServiceUnavailable, "the files are on node %s, which is not connected just now: try again shortly", node.Name)
	}
}
