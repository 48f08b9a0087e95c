package api

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
	"github.com/muster/muster/test/testenv"
)

// pull turns a stream into a function that returns its next item.
func pull[T any](t *testing.T, stream iter.Seq2[T, error]) func() (T, error) {
	next, stop := iter.Pull2(stream)
	t.Cleanup(stop)
	return func() (T, error) {
		item, err, more := next()
		if !more {
			err = errEnded
		}
		return item, err
	}
}

var errEnded = errors.New("the stream has ended")

func TestListsArePaged(t *testing.T) {
	c := newCluster(t, 1)
	alice := c.addUser("alice")
	for _, token := range []string{alice, c.admin, alice, alice, c.admin, alice, alice} {
		c.submit(token, "x", 1)
	}
	must(c.as(alice).Stop(t.Context(), "6"))
	var ids []structs.JobID
	for job, err := range c.as(alice).Jobs(t.Context(), sdk.JobFilter{States: []structs.JobState{structs.JobPending}, PageSize: 1}) {
		ids = append(ids, must(job, err).ID)
		c.submit(alice, "later", 1)
	}
	if want := []structs.JobID{7, 4, 3, 1}; !slices.Equal(ids, want) {
		t.Errorf("alice's pending jobs are %v, want %v", ids, want)
	}

	node := c.addNode("n1")
	c.addNode("n2")
	job := c.submit(alice, "array", 2)
	c.start(job, 1, node)
	c.exit(c.start(job, 0, node), 1)
	c.start(job, 0, node)
	for first, want := range map[string][]string{
		"/v1/jobs/array/allocations?limit=1": {`"index":0,"attempt":1`, `"index":0,"attempt":2`, `"index":1,"attempt":1`},
		"/v1/nodes?limit=1":                  {`"n1"`, `"n2"`},
	} {
		target := first
		for _, item := range want {
			page := c.send(c.servers[0], alice, "GET "+target, "")
			if !strings.Contains(page.body, item) {
				t.Fatalf("%s gave %s, want %s", target, page.body, item)
			}
			target, _, _ = strings.Cut(strings.TrimPrefix(page.header.Get("Link"), "<"), ">")
		}
		if target != "" {
			t.Errorf("the last page of %s links to %s", first, target)
		}
	}
}

func TestWatchTellsEachChange(t *testing.T) {
	c := newCluster(t, 1)
	job := c.submit(c.admin, "x", 2)
	next := pull(t, c.as(c.admin).Watch(t.Context(), "x"))
	until := func(holds func(view.Job) bool) (allocations []string) {
		for {
			event := must(next())
			for _, alloc := range event.Allocations {
				if alloc.State != structs.AllocStarting { // which may or may not be seen
					allocations = append(allocations, fmt.Sprint(alloc.Index, " ", alloc.State))
				}
			}
			if holds(event.Job) {
				return allocations
			}
		}
	}
	if first := must(next()).Job; first.Waiting != "the cluster has no nodes" || first.Spec == nil {
		t.Errorf("the first event has %+v", first)
	}
	node := c.addNode("n1")
	c.apply(&fsm.DrainNode{Node: node})
	until(func(job view.Job) bool { return strings.Contains(job.Waiting, "drained") })
	c.apply(&fsm.ResumeNode{Node: node})

	c.submit(c.admin, "x", 1) // the watch stays with the job that had the name
	a, b := c.start(job, 0, node), c.start(job, 1, node)
	seen := until(func(job view.Job) bool { return job.Counts.Running == 2 && job.Waiting == "" })
	c.exit(a, 0)
	c.exit(b, 0)
	seen = append(seen, until(func(job view.Job) bool { return job.State == structs.JobSucceeded })...)
	if diff := cmp.Diff([]string{"0 running", "1 running", "0 succeeded", "1 succeeded"}, seen); diff != "" {
		t.Error(diff)
	}
	if _, err := next(); !errors.Is(err, errEnded) {
		t.Errorf("after the final event: %v", err)
	}
}

func TestStreamsEndWithTheirToken(t *testing.T) {
	c := newCluster(t, 1)
	token := c.addUser("alice")
	c.start(c.submit(token, "x", 1), 0, c.addNode("n1"))
	c.nodes.write(view.LogStdout, "before")
	event := pull(t, c.as(token).Watch(t.Context(), "x"))
	chunk := pull(t, c.as(token).Logs(t.Context(), "x", sdk.LogOptions{Follow: true}))
	must(event())
	must(chunk())
	c.apply(&fsm.RemoveUser{Name: "alice"})
	c.nodes.write(view.LogStdout, "after")
	if _, err := event(); statusOf(err) != http.StatusUnauthorized {
		t.Errorf("the watch went on: %v", err)
	}
	if got, err := chunk(); statusOf(err) != http.StatusUnauthorized {
		t.Errorf("the log went on with %q: %v", got.Data, err)
	}
}

func TestPlainLogsAreInert(t *testing.T) {
	c := newCluster(t, 1)
	c.start(c.submit(c.admin, "x", 1), 0, c.addNode("n1"))
	c.nodes.write(view.LogStdout, "<html>\n")
	c.nodes.write(view.LogStderr, "oops\n")
	c.nodes.write(view.LogNotice, "a notice")
	for query, want := range map[string]string{"": "<html>\noops\nmuster: a notice\n", "?stream=stderr": "oops\n"} {
		got := c.send(c.servers[0], c.admin, "GET /v1/jobs/x/logs"+query, "", "Accept", "text/html")
		if got.body != want || got.header.Get("Content-Type") != "text/plain; charset=utf-8" || got.header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%q gave %q with %v", query, got.body, got.header)
		}
	}
}

func TestLogsOfANodeThatCannotGiveThem(t *testing.T) {
	c := newCluster(t, 1)
	node := c.addNode("n1")
	c.start(c.submit(c.admin, "x", 1), 0, node)
	expect := func(status int, want string) {
		t.Helper()
		if got := c.send(c.servers[0], c.admin, "GET /v1/jobs/x/logs", ""); got.status != status || !strings.Contains(got.problem().Detail, want) {
			t.Errorf("got %d %s, want %d with %q", got.status, got.body, status, want)
		}
	}
	c.nodes.fail(wire.Refused("it was deleted"))
	expect(http.StatusNotFound, "it was deleted")
	c.nodes.fail(errors.New("no connection"))
	expect(http.StatusServiceUnavailable, "node n1, which is not connected")
	c.apply(&fsm.LoseNode{Node: node})
	expect(http.StatusBadGateway, "node n1, which is down")
	c.apply(&fsm.RemoveNode{Node: node})
	expect(http.StatusGone, "node n1, which has been removed")
}

func TestAFollowedLogOutlivesItsNodesConnection(t *testing.T) {
	c := newCluster(t, 1)
	node, job := c.addNode("n1"), c.submit(c.admin, "x", 1)
	next := pull(t, c.as(c.admin).Logs(t.Context(), "x", sdk.LogOptions{Follow: true, Tail: 5}))
	c.nodes.write(view.LogStdout, "one")
	first := make(chan string)
	go func() { first <- string(must(next()).Data) }()
	alloc := c.start(job, 0, node)
	got := []string{<-first}

	c.exit(alloc, 1) // so there is nothing more to follow
	c.nodes.fail(errors.New("no connection"))
	c.start(job, 0, node) // a later attempt must not take the stream over
	c.nodes.write(view.LogStderr, "two")
	go func() { first <- string(must(next()).Data) }()
	testenv.Eventually(t, "the log is asked for again", func() bool { return len(c.nodes.asked()) > 2 })
	c.nodes.fail(nil)
	got = append(got, <-first)
	c.nodes.write(view.LogEnd, "")

	if _, err := next(); !errors.Is(err, errEnded) || !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("read %q, and then: %v", got, err)
	}
	requests := slices.Compact(c.nodes.asked())
	if diff := cmp.Diff([]wire.LogRequest{{Epoch: 1, Alloc: alloc.ID, Tail: 5, Follow: true}, {Epoch: 1, Alloc: alloc.ID, Offset: 1}}, requests); diff != "" {
		t.Error(diff)
	}
}

func TestManyLogsAtOnce(t *testing.T) {
	const streams = 300 // more than one HTTP/2 connection carries
	c := newCluster(t, 1)
	c.start(c.submit(c.admin, "x", 1), 0, c.addNode("n1"))
	client := c.as(c.admin)
	var readers sync.WaitGroup
	for range streams {
		readers.Go(func() {
			if chunks, err := sdk.Collect(client.Logs(t.Context(), "x", sdk.LogOptions{Follow: true})); err != nil || len(chunks) != 1 {
				t.Errorf("read %d chunks: %v", len(chunks), err)
			}
		})
	}
	testenv.Eventually(t, "every log is open", func() bool { return len(c.nodes.asked()) >= streams })
	c.nodes.write(view.LogStdout, "hello")
	c.nodes.write(view.LogEnd, "")
	readers.Wait()
}
