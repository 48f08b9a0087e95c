package api

import (
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

func TestFollowersForward(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	alice := c.addUser("alice")

	// A busy machine may hold an election at any time, so each step is asked until
	// the roles have stayed put.
	expect := func(what string, holds func(leader, follower *server) bool) {
		testenv.Eventually(t, what, func() bool { return holds(c.leader(), c.follower()) })
	}
	expect("a write names the leader", func(leader, follower *server) bool {
		got := c.send(follower, alice, "POST /v1/jobs", smallJob, view.KeyHeader, "k")
		return got.status == http.StatusCreated && got.header.Get(view.LeaderHeader) == leader.address
	})
	expect("a follower lends nobody its own rights", func(_, follower *server) bool {
		return c.send(follower, alice, "GET /v1/users", "").status == http.StatusForbidden
	})
	expect("the client moves to the leader", func(leader, follower *server) bool {
		client := c.client(alice, follower)
		return must(client.Job(t.Context(), "1")).User == "alice" && client.Servers()[0] == leader.address && len(client.Servers()) == 3
	})
	expect("the replicas agree", func(_, follower *server) bool {
		check := must(c.client(c.admin, follower).Check(t.Context()))
		return check.OK && len(check.Replicas) == 3
	})

	c.http = &http.Transport{TLSClientConfig: c.leader().self.PeerTLS(), DisableKeepAlives: true}
	expect("a server's certificate is no login", func(leader, _ *server) bool {
		return c.send(leader, "", "GET /v1/jobs", "").status == http.StatusUnauthorized
	})
	expect("what was forwarded is not forwarded again", func(_, follower *server) bool {
		return c.send(follower, alice, "GET /v1/jobs", "").status == http.StatusMisdirectedRequest
	})

	token := must(identity.ParseToken(must(c.as(c.admin).JoinToken(t.Context(), view.JoinTokenRequest{Role: "server"})).Token))
	token.Servers = []string{c.follower().address}
	request := identity.JoinServerRequest{Claim: identity.NewClaim(), Name: "s4", Address: c.servers[0].address, Format: format.State.Newest}
	for range 2 {
		if _, err := identity.JoinServer(t.Context(), token, request); err != nil {
			t.Errorf("joining, or repeating the join: %v", err)
		}
	}
	request.Claim = identity.NewClaim()
	if _, err := identity.JoinServer(t.Context(), token, request); statusOf(err) != http.StatusConflict {
		t.Errorf("a second server with the same token: %v", err)
	}
}

func TestClientsRideOutTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	ctx := t.Context()
	alloc := c.start(c.submit(c.admin, "x", 1), 0, c.addNode("n1"))
	c.nodes.write(view.LogStdout, "one")
	event := pull(t, c.client(c.admin, c.follower()).Watch(ctx, "x"))
	chunk := pull(t, c.client(c.admin, c.leader()).Logs(ctx, "x", sdk.LogOptions{Follow: true}))
	must(event())
	must(chunk())
	waiter, submitter := c.client(c.admin, c.follower()), c.client(c.admin, c.follower())
	waited := make(chan view.Job, 1)
	go func() { waited <- must(waiter.Wait(ctx, "x")) }()

	const writers, each = 8, 8
	ids := make([]structs.JobID, writers*each)
	var writing sync.WaitGroup
	for own := range slices.Chunk(ids, each) {
		writing.Go(func() {
			for i := range own {
				own[i] = must(submitter.Submit(ctx, spec("y", 1))).ID
			}
		})
	}
	testenv.Eventually(t, "writes are under way", func() bool { return c.state().Totals().PendingJobs > 0 })
	c.stop(c.leader())
	writing.Wait()
	slices.Sort(ids)
	if stored := must(submitter.Cluster(ctx)).Jobs.Pending; stored != len(ids) || len(slices.Compact(ids)) != len(ids) {
		t.Errorf("%d submissions left %d jobs", len(ids), stored)
	}

	c.nodes.write(view.LogStdout, "two")
	if got := string(must(chunk()).Data); got != "two" {
		t.Errorf("the log went on with %q", got)
	}
	if repeated := must(event()).Allocations; len(repeated) > 0 {
		t.Errorf("the watch repeated %+v", repeated)
	}
	c.exit(alloc, 0)
	if job := <-waited; job.State != structs.JobSucceeded {
		t.Errorf("the wait ended with %+v", job)
	}

	c.stop(c.leader())
	last := c.servers[0]
	if got := must(c.client(c.admin, last).Cluster(ctx)); got.Leader != "" || len(got.Servers) != 3 {
		t.Errorf("without a quorum, the cluster is %+v", got)
	}
	if got := c.send(last, "", "GET /healthz", ""); got.status != http.StatusOK {
		t.Errorf("without a quorum, /healthz gave %d", got.status)
	}
	if got := c.send(last, c.admin, "GET /v1/jobs/x", ""); got.status != http.StatusServiceUnavailable || got.header.Get("Retry-After") == "" {
		t.Errorf("without a quorum, a read gave %d %s", got.status, got.body)
	}
}
