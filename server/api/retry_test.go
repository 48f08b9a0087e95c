package api

import (
	"net/http"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func TestAnotherUsersJobIsNoDependency(t *testing.T) {
	c := newCluster(t, 1)
	alice, bob := c.addUser("alice"), c.addUser("bob")
	const dependent = `{"after":[1],"tasks":[{"command":"true"}]}`
	absent := c.send(c.servers[0], bob, "POST /v1/jobs", dependent)
	c.submit(alice, "private", 1)
	hidden := c.send(c.servers[0], bob, "POST /v1/jobs", dependent)
	if hidden.status != http.StatusNotFound || hidden.body != absent.body {
		t.Errorf("another's job gives %d %s, and no job gives %s", hidden.status, hidden.body, absent.body)
	}
}

func TestARetryStaysItsUsers(t *testing.T) {
	c := newCluster(t, 1)
	job, node := c.submit(c.addUser("alice"), "x", 4), c.addNode("n1")
	c.exit(c.start(job, 0, node), 1)
	c.exit(c.start(job, 1, node), 0)
	c.apply(&fsm.StopJob{Job: job})
	admin := c.as(c.admin)
	retried := must(admin.Job(t.Context(), sdk.Ref(must(admin.Retry(t.Context(), sdk.Ref(job), view.Retry{})).ID)))
	if indexes := retried.Spec.Tasks[0].Indexes.String(); retried.User != "alice" || indexes != "0,2-3" {
		t.Errorf("%s runs %s", retried.User, indexes)
	}
}

func TestAWatchOfManyAllocationsComesInParts(t *testing.T) {
	c := newCluster(t, 1)
	const count = eventAllocations + 1
	job, node := c.submit(c.admin, "x", count), c.addNode("n1")
	for index := range count {
		c.exit(c.start(job, index, node), 0)
	}
	seen := 0
	for event, err := range c.as(c.admin).Watch(t.Context(), "x") {
		if seen += len(event.Allocations); err != nil || len(event.Allocations) > eventAllocations || event.More != (seen < count) {
			t.Fatalf("after %d allocations, more is %v: %v", seen, event.More, err)
		}
	}
	alone := must(pull(t, c.as(c.admin).WatchProgress(t.Context(), "x"))())
	if seen != count || len(alone.Allocations) > 0 || alone.Job.State != structs.JobSucceeded {
		t.Errorf("a watch gave %d allocations, and one of progress gave %+v", seen, alone)
	}
}
