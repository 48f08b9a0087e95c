package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/server/listen"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/uploads"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
	"github.com/muster/muster/test/testenv"
)

var quiet = slog.New(slog.DiscardHandler)

// cluster is real servers with real TLS and Raft. It has no planner and no clients:
// a test places and finishes allocations itself.
type cluster struct {
	t       testing.TB
	servers []*server
	nodes   *nodes
	admin   string // a token
	http    *http.Transport
}

type server struct {
	address string
	self    *identity.Server
	node    *consensus.Node
	uploads *uploads.Store
	files   string // the folder of uploads
	stop    func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCluster(t testing.TB, size int) *cluster {
	c := &cluster{t: t, nodes: &nodes{grown: make(chan struct{})}}
	keys := must(identity.NewKeys())
	for range size {
		c.addServer(keys, size > 1)
	}
	first := c.servers[0]
	c.http = &http.Transport{TLSClientConfig: must(identity.UserTLS(first.self.PEM()))}
	t.Cleanup(c.http.CloseIdleConnections)
	testenv.Eventually(t, "every server votes", func() bool {
		return len(slices.DeleteFunc(c.leader().node.Members(), func(s view.Server) bool { return !s.Voter })) == size
	})
	admin, token := auth.Issuer{CA: first.self.Fingerprint(), Servers: []string{first.address}}.AddUser(structs.User{Name: "root", Admin: true})
	c.admin = token.String()
	c.apply(&fsm.Init{Cluster: structs.Cluster{Epoch: 1, NodeLease: structs.DefaultNodeLease}, Admin: *admin})
	return c
}

func (c *cluster) addServer(keys *identity.Keys, durable bool) {
	config := consensus.Config{Name: fmt.Sprint("s", len(c.servers)+1), Logger: quiet, Found: len(c.servers) == 0}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	for durable {
		var err error
		if config.Gossip, err = consensus.BindGossip(listener.Addr().(*net.TCPAddr), quiet); err == nil {
			config.Dir = c.t.TempDir()
			break
		}
		listener.Close()
		listener = must(net.Listen("tcp", "127.0.0.1:0"))
	}
	s := &server{address: listener.Addr().String(), self: must(identity.NewServer(keys, identity.NewClaim().ID()))}
	config.Address, config.Identity, config.Port = s.address, s.self, listen.Serve(listener, s.self, quiet)
	if !config.Found {
		config.Seeds = []string{c.servers[0].address}
	}
	s.node = must(consensus.Open(config))
	s.files = c.t.TempDir()
	s.uploads = must(uploads.Open(s.files, quiet))
	s.uploads.Start(s.node)
	handler := New(Config{Consensus: s.node, Identity: s.self, Nodes: c.nodes, Uploads: s.uploads, Board: &planner.Board{}, Logger: quiet})
	web := &http.Server{Handler: handler}
	go func() { _ = web.Serve(config.Port.HTTP) }()
	// A stopped server keeps its port, so that nothing else can be mistaken for it.
	s.stop = sync.OnceFunc(func() {
		web.Close()
		handler.Close()
		s.node.Close()
		s.uploads.Close()
	})
	c.t.Cleanup(func() {
		s.stop()
		config.Port.Close()
	})
	c.servers = append(c.servers, s)
}

func (c *cluster) find(what string, wanted func(*server) bool) (found *server) {
	testenv.Eventually(c.t, "there is a "+what, func() bool {
		if i := slices.IndexFunc(c.servers, wanted); i >= 0 {
			found = c.servers[i]
		}
		return found != nil
	})
	return found
}

func (c *cluster) leader() *server {
	return c.find("leader", func(s *server) bool { return s.node.Term() != nil })
}

func (c *cluster) follower() *server {
	return c.find("follower", func(s *server) bool { return s.node.Term() == nil })
}

func (c *cluster) stop(s *server) {
	s.stop()
	c.servers = slices.DeleteFunc(c.servers, func(other *server) bool { return other == s })
}

func (c *cluster) state() *fsm.State { return c.leader().node.Feed().State() }

func (c *cluster) apply(op fsm.Op) (result fsm.Result) {
	c.t.Helper()
	testenv.Eventually(c.t, "a leader commits", func() bool {
		term := c.leader().node.Term()
		if term == nil {
			return false
		}
		var err error
		result, err = term.Propose(c.t.Context(), fsm.Command{Op: op})
		return err == nil
	})
	if result.Err != nil {
		c.t.Fatalf("%T: %v", op, result.Err)
	}
	return result
}

// client returns a client that has been told of one server only.
func (c *cluster) client(token string, s *server) *sdk.Client {
	client := must(sdk.New(sdk.Config{Servers: []string{s.address}, CA: s.self.PEM(), Token: token}))
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) as(token string) *sdk.Client { return c.client(token, c.servers[0]) }

func (c *cluster) addUser(name string) (token string) {
	return must(c.as(c.admin).AddUser(c.t.Context(), view.User{Name: name})).Token
}

// addNode registers a node with 4 CPUs and 2 GPUs.
func (c *cluster) addNode(name string) structs.NodeID {
	cpus := structs.NewCPUSet(0, 1, 2, 3)
	return c.apply(&fsm.RegisterNode{Agent: "agent", Profile: structs.NodeProfile{
		Name: name, Ports: structs.Range{First: 20000, Last: 29999},
		Hardware: structs.Hardware{
			CPUs: cpus, Cores: []structs.Core{{CPUs: cpus}}, NUMA: []structs.NUMANode{{CPUs: cpus, Memory: 64 * structs.GiB}},
			GPUs: []structs.GPU{{ID: "GPU-a", Memory: structs.GiB}, {ID: "GPU-b", Memory: structs.GiB}},
		},
	}}).Node
}

func spec(name string, count int) *structs.JobSpec {
	return &structs.JobSpec{Name: name, Retries: 1, Tasks: []structs.TaskSpec{{Command: structs.Command{Shell: "true"}, Count: &count, CPUs: 10}}}
}

func (c *cluster) submit(token, name string, count int) structs.JobID {
	return must(c.as(token).Submit(c.t.Context(), spec(name, count))).ID
}

// start places an instance, and reports it running.
func (c *cluster) start(job structs.JobID, index int, node structs.NodeID) *structs.Allocation {
	instance := structs.Instance{Job: job, Index: index}
	c.apply(&fsm.Plan{Placements: []fsm.Placement{{Instance: instance, Node: node, Grant: structs.Grant{Share: 10}}}})
	alloc := c.state().Attempt(instance, 0)
	c.apply(&fsm.Report{Node: node, Statuses: []structs.AllocStatus{{ID: alloc.ID, Started: structs.Now()}}})
	return alloc
}

func (c *cluster) exit(alloc *structs.Allocation, code int) {
	outcome := structs.NewOutcome(structs.ReasonExit, &code, "", structs.Now())
	c.apply(&fsm.Report{Node: alloc.Node, Statuses: []structs.AllocStatus{{ID: alloc.ID, Outcome: outcome}}})
}

// answer is a whole response.
type answer struct {
	status int
	header http.Header
	body   string
}

func (a answer) problem() (p view.Problem) {
	if a.header.Get("Content-Type") == view.ProblemType {
		_ = json.Unmarshal([]byte(a.body), &p)
	}
	return p
}

// send makes one plain request, such as "GET /v1/jobs". Headers come in pairs.
func (c *cluster) send(s *server, token, request, body string, headers ...string) answer {
	method, target, _ := strings.Cut(request, " ")
	r := must(http.NewRequestWithContext(c.t.Context(), method, "https://"+s.address+target, strings.NewReader(body)))
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	response, err := c.http.RoundTrip(r)
	if err != nil {
		c.t.Fatalf("%s: %v", request, err)
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// nodes stands in for the nodes' connections. Every allocation has the same log.
type nodes struct {
	mu       sync.Mutex
	chunks   []view.LogChunk // Next is a position in this
	grown    chan struct{}
	failure  error
	open     []*io.PipeWriter
	requests []wire.LogRequest
}

func (n *nodes) write(stream view.LogStream, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.chunks = append(n.chunks, view.LogChunk{Stream: stream, Next: int64(len(n.chunks) + 1), Data: []byte(text)})
	close(n.grown)
	n.grown = make(chan struct{})
}

// fail breaks the open logs, and refuses new ones until it is called with nil.
func (n *nodes) fail(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.failure = err; err != nil {
		for _, w := range n.open {
			w.Close()
		}
	}
}

func (n *nodes) asked() []wire.LogRequest {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.requests)
}

func (n *nodes) OpenLog(ctx context.Context, _ structs.NodeID, request wire.LogRequest) (io.ReadCloser, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.requests = append(n.requests, request)
	if n.failure != nil {
		return nil, n.failure
	}
	if !request.Follow {
		var log []byte
		for _, chunk := range n.chunks[request.Offset:] {
			log = chunk.Append(log)
		}
		return io.NopCloser(bytes.NewReader(view.LogChunk{Stream: view.LogEnd}.Append(log))), nil
	}
	r, w := io.Pipe()
	n.open = append(n.open, w)
	go n.follow(ctx, w, int(request.Offset))
	return r, nil
}

func (n *nodes) follow(ctx context.Context, w *io.PipeWriter, next int) {
	defer w.Close()
	for {
		n.mu.Lock()
		chunks, grown := n.chunks[next:], n.grown
		n.mu.Unlock()
		for _, chunk := range chunks {
			_, _ = w.Write(chunk.Append(nil))
			next++
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return
		}
	}
}

func (*nodes) Usage(structs.NodeID, structs.AllocID) (structs.Usage, bool) {
	return structs.Usage{CPUTime: 3 * structs.Second}, true
}

func (*nodes) OpenSession(context.Context, structs.NodeID, wire.SessionRequest) (io.ReadWriteCloser, error) {
	return nil, wire.Refused("it runs nothing")
}
