package consensus

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/listen"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// cluster is some real servers on loopback.
type cluster struct {
	*testing.T
	keys          *identity.Keys
	servers       []*server
	snapshotBytes int64
}

type server struct {
	*Node  // nil while it is down
	config Config
}

func newCluster(t *testing.T, servers int, snapshotBytes int64) *cluster {
	t.Parallel()
	c := &cluster{T: t, keys: must(identity.NewKeys()), snapshotBytes: snapshotBytes}
	for range servers {
		c.add("")
	}
	c.awaitVoters(servers)
	return c
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newAddress has a host of its own, where no other socket can take a server's
// ports while it is down.
func newAddress() string {
	return fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(254), rand.N(256), 1+rand.N(254))
}

// add starts a server with an empty data directory.
func (c *cluster) add(address string) *server {
	name := fmt.Sprint("s", len(c.servers)+1)
	s := &server{config: Config{
		Name: name, Address: cmp.Or(address, newAddress()), Dir: c.TempDir(), SnapshotBytes: c.snapshotBytes,
		Identity: must(identity.NewServer(c.keys, identity.NewClaim().ID())),
		Logger:   slog.New(slog.NewTextHandler(c.Output(), nil)).With("at", name),
		Found:    len(c.servers) == 0,
	}}
	if up := c.up(); len(up) > 0 {
		s.config.Seeds = []string{up[0].config.Address}
	}
	c.servers = append(c.servers, s)
	c.Cleanup(func() { c.stop(s) })
	c.start(s)
	return s
}

func (c *cluster) start(s *server) {
	c.Helper()
	if err := s.open(); err != nil {
		c.Fatal(err)
	}
}

func (s *server) open() (err error) {
	listener := must(net.Listen("tcp", s.config.Address))
	s.config.Address = listener.Addr().String()
	s.config.Gossip = must(BindGossip(listener.Addr().(*net.TCPAddr), s.config.Logger))
	s.config.Port = listen.Serve(listener, s.config.Identity, s.config.Logger)
	if s.Node, err = Open(s.config); err != nil {
		s.config.Port.Close()
	}
	return err
}

func (c *cluster) stop(s *server) {
	if s.Node == nil {
		return
	}
	if err := cmp.Or(s.Close(), s.config.Port.Close()); err != nil {
		c.Error(err)
	}
	s.Node = nil
}

// crash stops a server with no handing over.
func (c *cluster) crash(s *server) {
	s.config.Port.Close()
	s.stop()
	s.running.Wait()
	if err := s.release(); err != nil {
		c.Error(err)
	}
	s.Node = nil
}

func (c *cluster) up() []*server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool { return s.Node == nil })
}

func (c *cluster) leader() (leader *server, term *Term) {
	c.Helper()
	testenv.Eventually(c, "a leader", func() bool {
		for _, leader = range c.up() {
			if term = leader.Term(); term != nil {
				return true
			}
		}
		return false
	})
	return leader, term
}

func (c *cluster) follower() *server {
	leader, _ := c.leader()
	up := c.up()
	return up[slices.IndexFunc(up, func(s *server) bool { return s != leader })]
}

// awaitVoters waits until every running server knows of just so many, all healthy voters.
func (c *cluster) awaitVoters(count int) {
	c.Helper()
	testenv.Eventually(c, fmt.Sprint(count, " healthy voters"), func() bool {
		return !slices.ContainsFunc(c.up(), func(s *server) bool {
			members := s.Members()
			return len(members) != count || slices.ContainsFunc(members, func(m view.Server) bool { return !m.Voter || !m.Healthy })
		})
	})
}

// withTerm repeats work until it has had a leader throughout. A loaded machine can
// cause an election at any time.
func (c *cluster) withTerm(work func(*Term) error) {
	c.Helper()
	testenv.Eventually(c, "a leader that lasts", func() bool {
		_, term := c.leader()
		return work(term) == nil
	})
}

func (c *cluster) write(user string) {
	c.Helper()
	c.withTerm(func(term *Term) error {
		_, err := term.Propose(c.Context(), addUser(user))
		return err
	})
}

// awaitUsers waits until every running server has these users.
func (c *cluster) awaitUsers(users ...string) {
	c.Helper()
	for _, s := range c.up() {
		testenv.Eventually(c, fmt.Sprint(s.config.Name, " has ", users), func() bool {
			return !slices.ContainsFunc(users, func(user string) bool { return s.Feed().State().User(user) == nil })
		})
	}
}

func (c *cluster) check() (check view.Check) {
	c.Helper()
	c.withTerm(func(term *Term) (err error) {
		check, err = term.Check(c.Context())
		return err
	})
	return check
}

func addUser(name string) fsm.Command {
	return fsm.Command{Op: &fsm.AddUser{User: structs.User{Name: name, Account: name}}}
}

// alone returns a server in memory, and its term.
func alone(t *testing.T) (*Node, *Term) {
	node := must(Open(Config{Name: "alone", Address: "127.0.0.1:1", Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}))
	t.Cleanup(func() { node.Close() })
	term, _, err := node.WaitLeader(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return node, term
}
