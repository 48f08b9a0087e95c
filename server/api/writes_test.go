package api

import (
	"errors"
	"net/http"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

func statusOf(err error) int {
	if p, is := errors.AsType[*view.Problem](err); is {
		return p.Status
	}
	return 0
}

func TestARepeatedWriteGivesItsFirstAnswer(t *testing.T) {
	c := newCluster(t, 1)
	s := c.servers[0]
	c.addNode("n1")
	writes := [][2]string{
		{"POST /v1/jobs?must_fit=true", smallJob},
		{"POST /v1/users", `{"name":"alice"}`},
		{"POST /v1/users/root/tokens", ""},
		{"POST /v1/tokens/join", `{"role":"client","ttl":"1h"}`},
		{"DELETE /v1/nodes/n1", ""},
	}
	var first []answer
	for _, write := range writes {
		first = append(first, c.send(s, c.admin, write[0], write[1], view.KeyHeader, write[0]))
	}
	for i, write := range writes[1:] {
		again := c.send(s, c.admin, write[0], write[1], view.KeyHeader, write[0])
		if want := first[i+1]; again.status >= 300 || again.status != want.status || again.body != want.body {
			t.Errorf("%s: first %d %s, then %d %s", write[0], want.status, want.body, again.status, again.body)
		}
	}
	// With its node gone the job no longer fits, but it has been accepted.
	again := c.send(s, c.admin, writes[0][0], smallJob, view.KeyHeader, writes[0][0])
	if jobs := c.state().Totals().PendingJobs; again.status != http.StatusCreated || jobs != 1 {
		t.Errorf("a repeated submission gave %d %s, and left %d jobs", again.status, again.body, jobs)
	}
}

func TestAKeyBelongsToOneUserAndOneRequest(t *testing.T) {
	c := newCluster(t, 1)
	alice, admin := c.as(c.addUser("alice")), c.as(c.admin)
	ctx := sdk.WithIdempotencyKey(t.Context(), "k")
	hers := must(alice.Submit(ctx, spec("a", 1))).ID
	if again := must(alice.Submit(ctx, spec("a", 1))).ID; again != hers {
		t.Errorf("one key made jobs %d and %d", hers, again)
	}
	if other := must(admin.Submit(ctx, spec("a", 1))).ID; other == hers {
		t.Error("another user's key gave alice's job")
	}
	if _, err := alice.Submit(ctx, spec("b", 1)); statusOf(err) != http.StatusUnprocessableEntity {
		t.Errorf("the key with another body: %v", err)
	}
	if _, err := alice.Stop(ctx, "a"); statusOf(err) != http.StatusUnprocessableEntity {
		t.Errorf("the key on another route: %v", err)
	}
}

func TestAKeyDoesNotRevealATokenToAnotherLogin(t *testing.T) {
	c := newCluster(t, 1)
	second := must(c.as(c.admin).LoginToken(t.Context(), "root")).Token
	ctx := sdk.WithIdempotencyKey(t.Context(), "k")
	must(c.as(c.admin).AddUser(ctx, view.User{Name: "alice"}))
	if _, err := c.as(second).AddUser(ctx, view.User{Name: "alice"}); statusOf(err) != http.StatusConflict {
		t.Errorf("got %v, want a conflict", err)
	}
}

func TestLoginAndRemoval(t *testing.T) {
	c := newCluster(t, 1)
	admin := c.as(c.admin)
	token := must(admin.AddUser(t.Context(), view.User{Name: "alice", Account: "al"})).Token
	config, user, err := sdk.Login(t.Context(), "\ufeff"+token+"\r\n")
	if want := (view.User{Name: "alice", Account: "al"}); err != nil || user != want {
		t.Fatalf("logged in as %+v: %v", user, err)
	}
	if err := admin.RemoveUser(t.Context(), "alice"); err != nil {
		t.Fatal(err)
	}
	c.addUser("alice")
	if _, err := c.as(config.Token).Whoami(t.Context()); statusOf(err) != http.StatusUnauthorized {
		t.Errorf("the token of a removed user, whose name is in use again: %v", err)
	}
	if users := must(admin.Users(t.Context())); len(users) != 2 || users[0] != (view.User{Name: "alice", Account: "alice"}) {
		t.Errorf("the users are %+v", users)
	}
}

func TestAClientJoinsUntilItsTokenExpires(t *testing.T) {
	c := newCluster(t, 1)
	join := func(ttl structs.Duration) *identity.Token {
		return must(identity.ParseToken(must(c.as(c.admin).JoinToken(t.Context(), view.JoinTokenRequest{Role: "client", TTL: ttl})).Token))
	}
	client, err := identity.OpenClient(t.Context(), t.TempDir(), join(0))
	if err != nil || client.Servers()[0] != c.servers[0].address {
		t.Fatalf("joining: %v", err)
	}
	brief := join(structs.Millisecond)
	testenv.Eventually(t, "the token is refused", func() bool {
		_, err := identity.OpenClient(t.Context(), t.TempDir(), brief)
		return statusOf(err) == http.StatusUnauthorized
	})
}

func TestDrainResumeRemove(t *testing.T) {
	c := newCluster(t, 1)
	ctx, admin := t.Context(), c.as(c.admin)
	id := c.addNode("n1")
	alloc := c.start(c.submit(c.admin, "x", 1), 0, id)

	if node := must(admin.Drain(ctx, "n1", view.DrainRequest{GPU: "1"})); node.State != view.NodeReady || node.GPUs[1].State != view.GPUDrained {
		t.Errorf("after draining a GPU: %+v", node)
	}
	if node := must(admin.Drain(ctx, "n1", view.DrainRequest{Deadline: new(structs.Hour)})); node.State != view.NodeDraining || node.DrainDeadline.IsZero() {
		t.Errorf("after draining the node: %+v", node)
	}
	if err := admin.RemoveNode(ctx, "n1"); statusOf(err) != http.StatusConflict {
		t.Errorf("removing a busy node: %v", err)
	}
	c.apply(&fsm.Report{Node: id, Faults: []structs.GPUFault{{GPU: "GPU-a", Evidence: "Xid 79"}}})
	if node := must(admin.Resume(ctx, "n1", view.ResumeRequest{GPU: "gpu-A"})); node.State != view.NodeDraining || node.GPUs[0].State != view.GPUReady {
		t.Errorf("after resuming a GPU: %+v", node)
	}
	c.exit(alloc, 0)
	if err := admin.RemoveNode(ctx, "n1"); err != nil {
		t.Fatal(err)
	}
	if nodes := c.send(c.servers[0], c.admin, "GET /v1/nodes", ""); nodes.body != "[]\n" {
		t.Errorf("the nodes are %s", nodes.body)
	}
}

// BenchmarkSubmit is the whole way from the client to a commit in memory, for 64
// callers.
func BenchmarkSubmit(b *testing.B) {
	c := newCluster(b, 1)
	c.addNode("n1")
	client, job := c.as(c.admin), spec("x", 1)
	b.ReportAllocs()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			must(client.Submit(b.Context(), job))
		}
	})
}
