package api

import (
	"strings"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

func TestEveryRouteAsATask(t *testing.T) {
	c := newCluster(t, 1)
	s, alice, node := c.servers[0], c.addUser("alice"), c.addNode("n1")
	keyOf := func(node structs.NodeID) identity.TaskKey {
		return identity.NewTaskKey(s.self.Keys.Secret, c.state().Cluster().Epoch, node, "agent")
	}
	ended := c.start(c.submit(alice, "done", 1), 0, node)
	c.exit(ended, 0)
	live := c.start(c.submit(alice, "own", 1), 0, node)
	token := keyOf(node).Token(node, live.ID).Text()
	refused := map[string]string{
		"a task that has ended": keyOf(node).Token(node, ended.ID).Text(),
		"another node's making": keyOf(c.addNode("n2")).Token(node, live.ID).Text(),
		"a token cut short":     token[:len(token)-4],
	}
	// What its own job answers. Every other route is forbidden, and no other job exists.
	own := map[string]int{
		"GET /v1/jobs/{job}":             200,
		"GET /v1/jobs/{job}/allocations": 200,
		"GET /v1/jobs/{job}/logs":        200,
		"GET /v1/jobs/{job}/watch":       0, // it would not end
		"GET /v1/jobs/{job}/exec":        426,
		"GET /v1/jobs/{job}/forward":     404, // it has no port
	}
	for _, route := range routes {
		expect := func(caller, token, job string, want int) {
			request := strings.NewReplacer("{job}", job, "{name}", "alice").Replace(route.pattern)
			if got := c.send(s, token, request, ""); got.status != want || strings.Contains(got.body, token) {
				t.Errorf("%s as %s: %d %s, want %d", request, caller, got.status, got.body, want)
			}
		}
		status, reaches := own[route.pattern]
		switch {
		case route.pattern == "GET /healthz":
			continue
		case !reaches:
			expect("a task", token, "2", 403)
		case status != 0:
			expect("a task", token, "2", status)
			fallthrough
		default:
			expect("a task", token, "1", 404)
			expect("a task", token, "done", 404)
		}
		for caller, token := range refused {
			expect(caller, token, "2", 401)
		}
	}
}
