package api

import (
	"net/http"
	"strings"

	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/structs/identity"
)

// route is one row of the API.
type route struct {
	pattern    string // as [http.ServeMux] takes it
	permission auth.Permission
	venue      venue
	parameters string // those that it takes, separated by spaces
	handle     handler
}

// venue says which server answers a route.
type venue uint8

const (
	onLeader venue = iota
	// onLeaderOrHere is for what people ask in order to learn that there is no leader.
	onLeaderOrHere
	here
	// hereUnread is for a body that is too large to hold, which the handler reads itself.
	hereUnread
)

// handler answers a request from a caller who has its route's permission. If it
// fails, it has written nothing.
type handler func(*exchange) error

// withBody gives a handler the request's body, as a T.
func withBody[T any](handle func(*exchange, *T) error) handler {
	return func(x *exchange) error {
		body, err := decode[T](x.body)
		if err != nil {
			return err
		}
		return handle(x, body)
	}
}

// noBody refuses a write's body if it has any field.
func noBody(handle handler) handler {
	return withBody(func(x *exchange, _ *struct{}) error { return handle(x) })
}

// The rows have no field names, so one without a permission does not compile.
var routes = []route{
	{"POST /v1/jobs", auth.Users, onLeader, "must_fit", withBody(submitJob)},
	{"GET /v1/jobs", auth.Users, onLeader, "state user name limit from", listJobs},
	{"GET /v1/jobs/{job}", auth.UsersAndTasks, onLeader, "wait", getJob},
	{"DELETE /v1/jobs/{job}", auth.Users, onLeader, "", noBody(stopJob)},
	{"PATCH /v1/jobs/{job}", auth.Users, onLeader, "", withBody(updateJob)},
	{"POST /v1/jobs/{job}/retry", auth.Users, onLeader, "", withBody(retryJob)},
	{"GET /v1/jobs/{job}/allocations", auth.UsersAndTasks, onLeader, "task index state limit from", listAllocations},
	{"GET /v1/jobs/{job}/watch", auth.UsersAndTasks, onLeader, "task index allocations", watchJob},
	{"GET /v1/jobs/{job}/logs", auth.UsersAndTasks, onLeader, "task index attempt tail follow offset stream", getLogs},
	{"GET /v1/jobs/{job}/files", auth.Users, onLeader, "task index attempt path", getFiles},
	{"GET /v1/jobs/{job}/exec", auth.UsersAndTasks, onLeader, "task index", execInJob},
	{"GET /v1/jobs/{job}/forward", auth.UsersAndTasks, onLeader, "task index port", forwardToJob},

	{"GET /v1/jobs/{job}/why", auth.Users, onLeader, "", getWhy},
	{"POST /v1/plan", auth.Users, onLeader, "", withBody(planJob)},
	{"GET /v1/queues", auth.Users, onLeader, "", listQueues},
	{"GET /v1/queue-tree", auth.Users, onLeader, "", getQueueTree},
	{"PUT /v1/queue-tree", auth.Admins, onLeader, "", withBody(putQueueTree)},
	{"GET /v1/usage", auth.Users, onLeader, "by since until", getUsage},

	{"PUT /v1/uploads/{digest}", auth.Users, hereUnread, "", putUpload},
	{"GET /v1/uploads/{digest}", auth.Users, onLeader, "", getUpload},

	{"GET /v1/nodes", auth.Users, onLeader, "limit from", listNodes},
	{"GET /v1/nodes/{name}", auth.Users, onLeader, "", getNode},
	{"POST /v1/nodes/{name}/drain", auth.Admins, onLeader, "", withBody(drainNode)},
	{"POST /v1/nodes/{name}/resume", auth.Admins, onLeader, "", withBody(resumeNode)},
	{"DELETE /v1/nodes/{name}", auth.Admins, onLeader, "", noBody(removeNode)},

	{"GET /v1/cluster", auth.Users, onLeaderOrHere, "", getCluster},
	{"POST /v1/cluster/check", auth.Admins, onLeader, "", noBody(checkCluster)},
	{"GET /healthz", auth.Anyone, here, "", getHealth},

	{"GET /v1/whoami", auth.Users, onLeader, "", getCaller},
	{"GET /v1/users", auth.Admins, onLeader, "", listUsers},
	{"POST /v1/users", auth.Admins, onLeader, "", withBody(addUser)},
	{"DELETE /v1/users/{name}", auth.Admins, onLeader, "", noBody(removeUser)},
	{"POST /v1/users/{name}/tokens", auth.Users, onLeader, "", noBody(addLoginToken)},
	{"POST /v1/tokens/join", auth.Admins, onLeader, "", withBody(addJoinToken)},

	{"POST " + identity.JoinClientPath, auth.JoiningClients, onLeader, "", withBody(joinClient)},
	{"POST " + identity.JoinServerPath, auth.JoiningServers, onLeader, "", withBody(joinServer)},
}

func (a *API) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for i := range routes {
		route, known := &routes[i], strings.Fields(routes[i].parameters)
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { a.serve(w, r, route, known) })
		method, path, _ := strings.Cut(route.pattern, " ")
		methods[path] = append(methods[path], method)
	}
	// The mux's own refusals are plain text.
	for path, allowed := range methods {
		allow := strings.Join(allowed, ", ")
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", allow)
			writeProblem(w, problem(http.StatusMethodNotAllowed, "%s takes %s, and not %s", path, allow, r.Method))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeProblem(w, problem(http.StatusNotFound, "there is no route %q", r.URL.Path))
	})
	return mux
}
