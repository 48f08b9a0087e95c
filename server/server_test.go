package server

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newConfig has a loopback host of its own, where no other socket can take the
// server's ports while it is down.
func newConfig(t *testing.T, name string) Config {
	return Config{
		Name: name, DataDir: t.TempDir(), Listen: fmt.Sprintf("127.%d.%d.1:0", 1+rand.N(254), rand.N(256)),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)).With("at", name),
	}
}

func founder(t *testing.T) Config {
	config := newConfig(t, "s1")
	config.Init = &Founding{Admin: "alice", NodeLease: structs.DefaultNodeLease}
	return config
}

func start(t *testing.T, config Config) (s *Server, stop func()) {
	t.Helper()
	s, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return s, stop
}

func refused(t *testing.T, config Config, want string) {
	t.Helper()
	s, err := Start(t.Context(), config)
	if err == nil {
		s.Close()
	}
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func adminOf(t *testing.T, s *Server) *sdk.Client {
	api := must(sdk.New(must(s.Admin())))
	t.Cleanup(api.Close)
	return api
}

func joiner(t *testing.T, api *sdk.Client, name string) Config {
	config := newConfig(t, name)
	config.Join = must(identity.ParseToken(must(api.JoinToken(t.Context(), view.JoinTokenRequest{Role: "server"})).Token))
	return config
}

func awaitVoters(t *testing.T, api *sdk.Client, count int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(count, " healthy voters"), func() bool {
		cluster, err := api.Cluster(t.Context())
		return err == nil && cluster.Leader != "" && len(slices.DeleteFunc(cluster.Servers, func(s view.Server) bool { return !s.Voter || !s.Healthy })) == count
	})
}

func TestAClusterOutlivesItsFounder(t *testing.T) {
	t.Parallel()
	config := founder(t)
	first, stopFirst := start(t, config)
	api := adminOf(t, first)
	others := []Config{joiner(t, api, "s2"), joiner(t, api, "s3")}
	_, stopSecond := start(t, others[0])
	_, stopThird := start(t, others[1])
	awaitVoters(t, api, 3)
	must(api.AddUser(t.Context(), view.User{Name: "bob"}))
	testenv.Eventually(t, "admin.json lists every server", func() bool { return len(must(first.Admin()).Servers) == 3 })
	stopFirst()
	stopSecond()
	stopThird()

	start(t, others[0])
	start(t, others[1])
	api = adminOf(t, first)
	if users := must(api.Users(t.Context())); len(users) != 2 {
		t.Errorf("the users are %v", users)
	}
	start(t, config)
	awaitVoters(t, api, 3)
	if check := must(api.Check(t.Context())); !check.OK {
		t.Errorf("check: %+v", check)
	}
}

func TestAServerTokenWorksForOneServer(t *testing.T) {
	t.Parallel()
	first, _ := start(t, founder(t))
	api := adminOf(t, first)
	config := joiner(t, api, "s1")
	refused(t, config, "already named s1")

	// As if it had crashed after spending the token, and before storing the keys.
	config.Name = "s2"
	dir := must(openDataDir(config.DataDir))
	must(identity.JoinServer(t.Context(), config.Join, identity.JoinServerRequest{Claim: dir.Claim, Name: "s2", Address: "127.0.0.1:1", Format: 1}))
	dir.close()

	other := newConfig(t, "s3")
	other.Join = config.Join
	refused(t, other, "another server has used this join token")
	start(t, config)
	awaitVoters(t, api, 2)
}

func TestAJoiningServerDoesNotCallItself(t *testing.T) {
	t.Parallel()
	first, stop := start(t, founder(t))
	config := joiner(t, adminOf(t, first), "s1")
	stop()
	config.Listen = config.Join.Servers[0]
	refused(t, config, "this one's own address")
}

func TestFoundingSurvivesACrashHalfWay(t *testing.T) {
	t.Parallel()
	config := founder(t)
	// The keys are stored, and the log is not begun.
	crashed := &Server{dir: must(openDataDir(config.DataDir)), address: "127.0.0.1:1"}
	if err := errors.Join(crashed.found(*config.Init), crashed.dir.close()); err != nil {
		t.Fatal(err)
	}
	s, _ := start(t, config)
	admin := crashed.admin
	admin.Servers = []string{s.Address()}
	api := must(sdk.New(admin))
	defer api.Close()
	if user := must(api.Whoami(t.Context())); user != (view.User{Name: "alice", Account: "alice", Admin: true}) {
		t.Errorf("the first admin is %+v", user)
	}
	for _, secret := range []string{"server.json", "admin.json", "raft"} {
		if mode := must(os.Stat(filepath.Join(config.DataDir, secret))).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", secret, mode)
		}
	}
}

func TestADataDirectoryIsGuarded(t *testing.T) {
	t.Parallel()
	refused(t, newConfig(t, "s1"), identity.ErrNotJoined.Error())

	config := founder(t)
	config.Init.NodeLease = structs.Millisecond
	refused(t, config, "--node-lease must be at least 1s")
	config.Init.NodeLease = structs.Second
	_, stop := start(t, config)
	refused(t, config, "another server is using")
	stop()

	config.Init, config.Join = nil, identity.NewToken(structs.JoinServerToken, nil, identity.Fingerprint{})
	refused(t, config, "belongs to another cluster")

	record := filepath.Join(config.DataDir, "server.json")
	if err := os.WriteFile(record, []byte(`{"format": 2, "claim": 7}`), 0o600); err != nil {
		t.Fatal(err)
	}
	refused(t, config, "the server data directory has format version 2")
	os.Remove(record)
	refused(t, config, "with its keys is gone")
}

func TestAdvertise(t *testing.T) {
	for _, test := range []struct{ listen, advertise, want string }{
		{"", "", "127.0.0.1:7400"},
		{"10.0.0.1", "", "10.0.0.1:7400"},
		{"localhost:7500", "", "localhost:7500"},
		{"[fd00::1]:7500", "", "[fd00::1]:7500"},
		{":7500", "10.0.0.1", "10.0.0.1:7500"},
		{":7500", "fd00::1", "[fd00::1]:7500"},
		{":7500", "10.0.0.1:17500", "10.0.0.1:17500"},
		{":7500", "0.0.0.0", ""},
		{":7500", "10.0.0.1:70000", ""},
	} {
		bound := must(ResolveListen(test.listen))
		if bound.IP == nil {
			bound.IP = net.IPv6unspecified
		}
		if got, err := advertise(Config{Listen: test.listen, Advertise: test.advertise}, bound); got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
