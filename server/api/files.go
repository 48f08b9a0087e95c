package api

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"path"
	"path/filepath"
	"slices"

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
	job, err := x.job()
	if err != nil {
		return err
	}
	task := cmp.Or(p.text("task"), mainTask(job.Spec.Tasks))
	if position := job.Spec.TaskPosition(task); position >= 0 && p.text("index") == "" {
		if indexes := job.Spec.Tasks[position].Instances(); len(indexes) > 0 {
			index = indexes[0].First
		}
	}
	job, alloc, err := x.findAttempt(ctx, task, index, attempt, false)
	if err != nil {
		return err
	}
	request := wire.CopyRequest{Epoch: x.State.Cluster().Epoch, Alloc: alloc.ID, Account: job.Account, Path: source}
	if inOutput {
		if request.Folder = x.State.Cluster().Output(job); request.Folder == "" {
			return problem(http.StatusNotFound, "job %d has no %s, since the cluster has no storage", job.ID, structs.OutputVariable)
		}
	}
	instance := fmt.Sprintf("%s.%d of job %d", task, index, job.ID)
	node, files, err := x.openFiles(ctx, x.State.Ledger(alloc.Node).Node, request)
	if err != nil {
		return filesProblem(instance, node, err)
	}
	defer files.Close()
	content := bufio.NewReader(archive.Watch(files, func(int) error { return x.authorize(x.api.feed.State()) }))
	if _, err := content.Peek(1); err != nil {
		return filesProblem(instance, node, err)
	}
	x.w.Header().Set("Trailer", view.ErrorTrailer)
	out := x.startStream("application/x-tar")
	_, err = io.Copy(out, content)
	if errors.As(err, new(wire.Refused)) {
		x.w.Header().Set(view.ErrorTrailer, filesProblem(instance, node, err).Error())
		return nil
	}
	return out.end(err)
}

// mainTask names the task whose files are the likeliest to be wanted.
func mainTask(tasks []structs.TaskSpec) string {
	position := slices.IndexFunc(tasks, func(t structs.TaskSpec) bool { return t.Leader })
	if position < 0 {
		position = slices.IndexFunc(tasks, func(t structs.TaskSpec) bool { return !t.Helper })
	}
	return tasks[max(position, 0)].Name
}

// openFiles asks an attempt's own node and, for the storage that all nodes share,
// failing that another. It returns the node that the answer is from.
func (x *exchange) openFiles(ctx context.Context, own *structs.Node, request wire.CopyRequest) (*structs.Node, io.ReadCloser, error) {
	files, err := x.api.config.Nodes.Copy(ctx, own.ID, request)
	if err == nil || request.Folder == "" {
		return own, files, err
	}
	for ledger := range x.State.Ledgers(0) {
		if node := ledger.Node; node.ID != own.ID && !node.Simulated && (node.Owner == "" || node.Owner == request.Account) {
			if files, err := x.api.config.Nodes.Copy(ctx, node.ID, request); err == nil {
				return node, files, nil
			}
		}
	}
	return own, nil, err
}

// filesProblem says why a node did not give files. Only a 503 is worth retrying.
func filesProblem(instance string, node *structs.Node, err error) error {
	switch {
	case errors.As(err, new(wire.Refused)):
		return problem(http.StatusNotFound, "%s, on node %s: %v", instance, node.Name, err)
	case node.Presence == structs.NodeRemoved:
		return problem(http.StatusGone, "the files of %s were on node %s, which has been removed", instance, node.Name)
	case node.Presence == structs.NodeDown:
		return problem(http.StatusBadGateway, "the files of %s are on node %s, which is down: they can be copied once that is back", instance, node.Name)
	default:
		return problem(http.StatusServiceUnavailable, "the files of %s are on node %s, which is not connected just now: try again shortly", instance, node.Name)
	}
}
