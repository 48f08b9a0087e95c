package api

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

// emptyDigest is the SHA-256 of no bytes, which are an archive with no files.
const emptyDigest = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

const smallJob = `{"tasks":[{"command":"true"}]}`

func TestEveryRouteAsEveryone(t *testing.T) {
	c := newCluster(t, 1)
	s := c.servers[0]
	alice, bob := c.addUser("alice"), c.addUser("bob")
	c.addUser("spare")
	c.addNode("spare")
	c.exit(c.start(c.submit(alice, "done", 1), 0, c.addNode("n1")), 0)
	joinToken := func(role string) string {
		return must(c.as(c.admin).JoinToken(t.Context(), view.JoinTokenRequest{Role: role})).Token
	}
	forged := identity.NewToken(structs.LoginToken, nil, s.self.Fingerprint()).String()
	key := must(x509.MarshalPKIXPublicKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).Public()))
	clientJoin := string(must(json.Marshal(identity.JoinClientRequest{PublicKey: key})))

	callers := [...]struct{ name, token string }{
		{"nobody", ""}, {"a made-up token", forged}, {"a client's join token", joinToken("client")}, {"a server's join token", joinToken("server")},
		{"another user", bob}, {"the owner", alice}, {"an admin", c.admin},
	}
	type statuses [len(callers)]int
	users := func(ok int) statuses { return statuses{401, 401, 403, 403, ok, ok, ok} }
	admins := func(ok int) statuses { return statuses{401, 401, 403, 403, 403, 403, ok} }
	owner := statuses{401, 401, 403, 403, 404, 200, 200}
	inside := statuses{401, 401, 403, 403, 404, 409, 403} // the job has ended
	cases := map[string]struct {
		name, body string
		want       statuses
	}{
		"POST /v1/jobs":                  {"", smallJob, users(201)},
		"GET /v1/jobs":                   {"", "", users(200)},
		"GET /v1/jobs/{job}":             {"1", "", owner},
		"DELETE /v1/jobs/{job}":          {"1", "", owner},
		"PATCH /v1/jobs/{job}":           {"1", "", statuses{401, 401, 403, 403, 404, 409, 409}},
		"POST /v1/jobs/{job}/retry":      {"1", "", statuses{401, 401, 403, 403, 404, 409, 409}},
		"GET /v1/jobs/{job}/allocations": {"1", "", owner},
		"GET /v1/jobs/{job}/watch":       {"1", "", owner},
		"GET /v1/jobs/{job}/logs":        {"1", "", owner},
		"GET /v1/jobs/{job}/why":         {"1", "", owner},
		"POST /v1/plan":                  {"", smallJob, users(200)},
		"GET /v1/queues":                 {"", "", users(200)},
		"GET /v1/queue-tree":             {"", "", users(200)},
		"PUT /v1/queue-tree":             {"", `{"queues":[{"name":"default"}]}`, admins(200)},
		"GET /v1/usage":                  {"", "", users(200)},
		"GET /v1/jobs/{job}/exec":        {"1", "", inside},
		"GET /v1/jobs/{job}/forward":     {"1", "", inside},
		"PUT /v1/uploads/{digest}":       {emptyDigest, "", users(201)},
		"GET /v1/uploads/{digest}":       {emptyDigest, "", users(200)},
		"GET /v1/jobs/{job}/files":       {"1", "", owner},
		"GET /v1/nodes":                  {"", "", users(200)},
		"GET /v1/nodes/{name}":           {"n1", "", users(200)},
		"POST /v1/nodes/{name}/drain":    {"n1", "", admins(200)},
		"POST /v1/nodes/{name}/resume":   {"n1", "", admins(200)},
		"DELETE /v1/nodes/{name}":        {"spare", "", admins(204)},
		"GET /v1/cluster":                {"", "", users(200)},
		"POST /v1/cluster/check":         {"", "", admins(200)},
		"GET /healthz":                   {"", "", statuses{200, 200, 200, 200, 200, 200, 200}},
		"GET /v1/whoami":                 {"", "", users(200)},
		"GET /v1/users":                  {"", "", admins(200)},
		"POST /v1/users":                 {"", `{"name":"carol"}`, admins(201)},
		"DELETE /v1/users/{name}":        {"spare", "", admins(204)},
		"POST /v1/users/{name}/tokens":   {"alice", "", statuses{401, 401, 403, 403, 403, 201, 201}},
		"POST /v1/tokens/join":           {"", `{"role":"client"}`, admins(201)},
		"POST /v1/join/client":           {"", clientJoin, statuses{401, 401, 200, 403, 403, 403, 403}},
		"POST /v1/join/server":           {"", `{}`, statuses{401, 401, 403, 422, 403, 403, 403}},
	}
	manual := string(must(os.ReadFile("../../docs/api.md")))
	for _, route := range routes {
		test, covered := cases[route.pattern]
		if !covered || !strings.Contains(manual, "`"+route.pattern+"`") {
			t.Errorf("%s needs a row in this test and in docs/api.md", route.pattern)
			continue
		}
		request := strings.NewReplacer("{job}", test.name, "{name}", test.name, "{digest}", test.name).Replace(route.pattern)
		for i, caller := range callers {
			got := c.send(s, caller.token, request, test.body)
			if got.status != test.want[i] || got.status >= 400 && got.problem().Status != got.status {
				t.Errorf("%s as %s: %d %s, want %d", request, caller.name, got.status, got.body, test.want[i])
			}
			for _, secret := range callers[1:] {
				if strings.Contains(got.body, secret.token) {
					t.Errorf("%s as %s shows the token of %s", request, caller.name, secret.name)
				}
			}
		}
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	c := newCluster(t, 1)
	c.addNode("n1")
	c.submit(c.admin, "x", 2)
	task := func(fields string) string {
		return `{"tasks":[{"command":"true"},{"name":"b","command":"true",` + fields + `}]}`
	}
	for _, test := range []struct {
		request, body string
		status        int
		want          string
	}{
		{"POST /v1/jobs", "", 422, "a job needs at least one task"},
		{"POST /v1/jobs", "{\n\"tasks\": [,]}", 400, "not JSON: line 2"},
		{"POST /v1/jobs", `{"tasks":`, 400, "not JSON: line 1: unexpected end"},
		{"POST /v1/jobs", smallJob + "{}", 400, "after top-level value"},
		{"POST /v1/jobs", `[]`, 400, "the body: it must be an object"},
		{"POST /v1/jobs", "{\"name\":\"caf\xe9\"}", 400, "not UTF-8"},
		{"POST /v1/jobs", `{"schedule":"@daily"}`, 400, "schedule: there is no such field"},
		{"POST /v1/jobs", `{"tasks":{}}`, 400, "tasks: it must be a list"},
		{"POST /v1/jobs", `{"time_limit":60}`, 400, "time_limit: it must be a string"},
		{"POST /v1/jobs", task(`"image":{"a":1}`), 400, "tasks[1].image: there is no such field"},
		{"POST /v1/jobs", task(`"memory":"4"`), 400, "tasks[1].memory: "},
		{"POST /v1/jobs", task(`"cpus":-1`), 400, `tasks[1].cpus: "-1" is not an amount`},
		{"POST /v1/jobs", task(`"count":"two"`), 400, "tasks[1].count: it must be a whole number"},
		{"POST /v1/jobs", task(`"env":{"A":1}`), 400, "tasks[1].env.A: it must be a string"},
		{"POST /v1/jobs", task(`"count":1000000`), 422, `task "b": count: a job has at most 1000000 instances`},
		{"POST /v1/jobs", task(`"env":` + strings.Repeat("[", 64)), 400, "deeper than the limit of 64"},
		{"POST /v1/jobs", task(`"workdir":"` + strings.Repeat("x", structs.MaxSpecBytes) + `"`), 413, "limit of 1MiB"},
		{"POST /v1/jobs?must_fit=true", task(`"cpus":100`), 422, "no node could hold task b"},
		{"POST /v1/jobs?must_fit=maybe", smallJob, 400, `parameter must_fit: "maybe" is neither`},
		{"POST /v1/jobs?dry_run=true", smallJob, 400, `unknown parameter "dry_run"`},
		{"GET /v1/jobs?state=done", "", 400, `"done" is not one of pending, running`},
		{"GET /v1/jobs?limit=10001", "", 400, "from 0 to 10000"},
		{"GET /v1/jobs?name=a&name=b", "", 400, "more than once"},
		{"GET /v1/jobs/99", "", 404, "there is no job 99"},
		{"GET /v1/jobs/y", "", 404, `no job named "y"`},
		{"GET /v1/jobs/x/allocations?from=64.0.0", "", 400, "parameter from"},
		{"GET /v1/jobs/x/logs?task=b", "", 404, `no task "b"`},
		{"GET /v1/jobs/x/logs?index=2", "", 404, "its indexes are 0-1"},
		{"GET /v1/jobs/x/logs", "", 404, "main.0 of job 1 has not started"},
		{"GET /v1/jobs/x/logs?stream=both", "", 400, "neither stdout nor stderr"},
		{"DELETE /v1/jobs/x", `{"force":true}`, 400, "force: there is no such field"},
		{"POST /v1/nodes/n1/drain", `{"gpu":"2"}`, 404, `no GPU "2"`},
		{"POST /v1/nodes/n1/drain", `{"deadline":"soon"}`, 400, `deadline: "soon" is not a duration`},
		{"POST /v1/nodes/n2/resume", "", 404, `no node "n2"`},
		{"POST /v1/users", `{"name":"a/b"}`, 422, "not a valid name"},
		{"POST /v1/users", `{"name":"root"}`, 409, "already exists"},
		{"DELETE /v1/users/root", "", 409, "last admin"},
		{"POST /v1/users/carol/tokens", "", 404, "no user carol"},
		{"POST /v1/tokens/join", `{"role":"node"}`, 422, `role: "node"`},
		{"PUT /v1/jobs", "", 405, "takes POST, GET"},
		{"GET /v1/teams", "", 404, "no route"},
		{"PUT /v1/queue-tree", "", 422, "at least one queue"},
		{"PUT /v1/queue-tree", `{"queues":[{"name":"a","weight":-1}]}`, 422, `queue "a": weight`},
		{"PUT /v1/queue-tree", `{"queues":[{"name":"a","limit":{"gpu":1}}]}`, 400, "gpu: there is no such field"},
		{"PUT /v1/queue-tree", `{"queues":[{"name":"a"}]}`, 409, "would strand 1"},
		{"POST /v1/plan", `{"queue":"a","tasks":[{"command":"true"}]}`, 422, `cannot run in queue "a"`},
		{"GET /v1/usage?by=team", "", 400, `"team" is not one of day, queue`},
		{"GET /v1/usage?since=01/02/2030", "", 400, "is not a date"},
		{"GET /v1/usage?since=2030-02-01&until=2030-01-01", "", 400, "is after until"},
	} {
		got := c.send(c.servers[0], c.admin, test.request, test.body)
		if p := got.problem(); got.status != test.status || !strings.Contains(p.Detail, test.want) {
			t.Errorf("%s %.80s: %d %s, want %d with %q", test.request, test.body, got.status, got.body, test.status, test.want)
		}
	}
	if jobs := c.state().Totals().PendingJobs; jobs != 1 {
		t.Errorf("%d jobs are stored, want only the good one", jobs)
	}
}

func TestBodiesAsPeopleSaveThem(t *testing.T) {
	c := newCluster(t, 1)
	for _, body := range []string{
		"\ufeff{\r\n\"tasks\": [{\"command\": \"true\"}]\r\n}\r\n",
		`{"tasks":[{"command":"echo \" ` + strings.Repeat("[", 100) + `"}]}`,
	} {
		if got := c.send(c.servers[0], c.admin, "POST /v1/jobs", body); got.status != http.StatusCreated {
			t.Errorf("%q: %d %s", body, got.status, got.body)
		}
	}
}

func FuzzSubmission(f *testing.F) {
	f.Add([]byte(`{"name":"x","env":{"A":"b"},"tasks":[{"command":["a"],"cpus":0.5,"memory":"1G","gpus":1,"gpu_model":"H100","ports":{"a":0}}]}`))
	f.Add([]byte(`{"tasks":[null,{"command":[1]}],"tasks":null}`))
	f.Add([]byte(`{"tasks":[{"count":"x","count":1}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		spec, err := decode[structs.JobSpec](body)
		if err == nil {
			err = spec.Normalize()
		}
		if err != nil && asProblem(err).Status >= http.StatusInternalServerError {
			t.Errorf("the caller's fault is taken for the server's: %v", err)
		}
	})
}
