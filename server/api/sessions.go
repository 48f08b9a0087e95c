package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/session"
	"github.com/muster/muster/structs/wire"
)

func execInJob(x *exchange) error {
	return x.enter(func(*structs.TaskSpec, *structs.Grant) (int, error) { return 0, nil })
}

func forwardToJob(x *exchange) error {
	return x.enter(func(task *structs.TaskSpec, grant *structs.Grant) (int, error) {
		wanted := x.parameters.text("port")
		var granted []string
		for i, name := range task.PortNames() {
			if strings.EqualFold(wanted, name) || wanted == strconv.Itoa(grant.Ports[i]) {
				return grant.Ports[i], nil
			}
			granted = append(granted, fmt.Sprintf("%s=%d", name, grant.Ports[i]))
		}
		return 0, problem(http.StatusNotFound, "task %s was not given a port %q: it has %s; a job asks for one with --port, or ports in its file",
			task.Name, wanted, cmp.Or(strings.Join(granted, ", "), "none"))
	})
}

// enter joins the caller to a running allocation: to the port that choose returns, or
// with 0 to run a command.
func (x *exchange) enter(choose func(*structs.TaskSpec, *structs.Grant) (port int, err error)) error {
	ctx, cancel := x.whileLeading()
	defer cancel()
	job, alloc, err := x.findRunning(ctx)
	if err != nil {
		return err
	}
	request := wire.SessionRequest{Epoch: x.State.Cluster().Epoch, Alloc: alloc.ID}
	if request.Port, err = choose(&job.Spec.Tasks[alloc.Task], &alloc.Grant); err != nil {
		return err
	}
	if !x.upgrades() {
		session.SetUpgrade(x.w.Header())
		return problem(http.StatusUpgradeRequired, `this route needs HTTP/1.1, and the header "Upgrade: %s"`, session.Protocol)
	}
	node := x.State.Ledger(alloc.Node).Node
	conn, err := x.api.config.Nodes.OpenSession(ctx, alloc.Node, request)
	if _, refused := errors.AsType[wire.Refused](err); refused {
		return problem(http.StatusConflict, "node %s cannot let you into job %d: %v", node.Name, job.ID, err)
	} else if err != nil {
		return problem(http.StatusServiceUnavailable, "job %d is on node %s, which is not connected just now: try again shortly", job.ID, node.Name)
	}
	defer conn.Close()
	go x.revoke(ctx, cancel, func() bool {
		// A command's last output may still be on its way, so its node ends that.
		return request.Port != 0 && x.api.feed.State().LiveAllocation(alloc.Node, alloc.ID) == nil
	})
	return x.splice(ctx, conn)
}

// findRunning finds the allocation that a session is for, and waits for one that is starting.
func (x *exchange) findRunning(ctx context.Context) (*structs.Job, *structs.Allocation, error) {
	index := int(x.parameters.number("index", math.MaxInt32))
	if x.parameters.err != nil {
		return nil, nil, x.parameters.err
	}
	job, err := x.job()
	if err != nil {
		return nil, nil, err
	}
	if !x.Caller.MayEnter(job) {
		return nil, nil, problem(http.StatusForbidden, "job %d runs as %s, and only they may enter it", job.ID, job.User)
	}
	instance, err := query.FindInstance(job, x.parameters.text("task"), index)
	if err != nil {
		return nil, nil, err
	}
	var alloc *structs.Allocation
	job, err = x.awaitJob(ctx, job, func(*structs.Job) bool {
		alloc = x.State.Attempt(instance, 0)
		return alloc == nil || alloc.State != structs.AllocStarting
	})
	if err != nil {
		return nil, nil, err
	}
	name := fmt.Sprintf("%s.%d of job %d", job.Spec.Tasks[instance.Task].Name, instance.Index, job.ID)
	switch {
	case job.State.Final():
		return nil, nil, problem(http.StatusConflict, "job %d is not running: it has ended (%v)", job.ID, job.State)
	case alloc == nil:
		return nil, nil, problem(http.StatusConflict, "%s is not running yet: `muster status %d` says why", name, job.ID)
	case alloc.State.Final():
		return nil, nil, problem(http.StatusConflict, "%s is not running: its attempt %d has ended (%v)", name, alloc.Attempt, alloc.State)
	}
	return job, alloc, nil
}

// revoke ends a session once it is over, or its caller's credential is no longer good.
func (x *exchange) revoke(ctx context.Context, end func(), over func() bool) {
	defer end()
	watcher, state := x.api.feed.Watch()
	for !over() {
		if _, err := x.credential.Authorize(state, structs.Now(), x.route.permission); err != nil {
			return
		}
		select {
		case <-watcher.Ready():
			state, _, _ = watcher.Next()
		case <-ctx.Done():
			return
		}
	}
}

func (x *exchange) upgrades() bool {
	return strings.EqualFold(x.r.Header.Get("Upgrade"), session.Protocol)
}

// splice takes over the caller's connection, and joins it to another until ctx ends.
func (x *exchange) splice(ctx context.Context, to io.ReadWriteCloser) error {
	// A caller sends no more until it is answered, so by answering only after this, none
	// of the session's bytes are left in the server's buffer.
	conn, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _, _ = to.Close(), conn.Close() })()
	defer conn.Close()
	accepted := http.Response{StatusCode: http.StatusSwitchingProtocols, ProtoMajor: 1, ProtoMinor: 1, Header: x.w.Header()}
	if session.SetUpgrade(accepted.Header); accepted.Write(conn) == nil {
		wire.Splice(conn, to)
	}
	return nil
}

// newUpgradeTransport uses HTTP/1.1, since HTTP/2 has no upgrades.
func newUpgradeTransport(self *identity.Server) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: leaderWait}).DialContext,
		TLSClientConfig:     self.PeerTLS(),
		TLSHandshakeTimeout: leaderWait,
		IdleConnTimeout:     leaderWait,
	}
}
