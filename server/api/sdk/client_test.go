package sdk

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

// The tests against the real API are in package api. These need a server that
// misbehaves.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newIdentity() *identity.Server { return must(identity.NewServer(must(identity.NewKeys()), "s1")) }

func serve(t *testing.T, self *identity.Server, handler http.HandlerFunc) (address string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = self.ListenTLS(), log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// closedPort holds a port, and refuses connections to it.
func closedPort(t *testing.T) (address string) {
	socket := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	t.Cleanup(func() { _ = syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", must(syscall.Getsockname(socket)).(*syscall.SockaddrInet4).Port)
}

// connect returns a client that would hang the test if it retried for ever.
func connect(t *testing.T, self *identity.Server, servers ...string) *Client {
	client := must(New(Config{Servers: servers, CA: self.PEM(), Token: "canary"}))
	client.Patience = time.Hour
	t.Cleanup(client.Close)
	return client
}

func TestHopelessCallsFailAtOnce(t *testing.T) {
	self := newIdentity()
	stranger := serve(t, newIdentity(), func(http.ResponseWriter, *http.Request) { t.Error("another cluster was sent the token") })
	refuser := serve(t, self, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail":"the token has expired"}`, http.StatusUnauthorized)
	})
	garbler := serve(t, self, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") })
	for address, want := range map[string]string{
		closedPort(t): "connection refused): check that a server is running",
		stranger:      "not the cluster that you logged in to",
		refuser:       "the token has expired",
		garbler:       "may be of another version",
	} {
		if _, err := connect(t, self, address).Whoami(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRetriesKeepTheirKey(t *testing.T) {
	self := newIdentity()
	keys := make(chan string, 10)
	address := serve(t, self, func(w http.ResponseWriter, r *http.Request) {
		switch keys <- r.Header.Get(view.KeyHeader); len(keys) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, `{"id":7}`)
		}
	})
	client := connect(t, self, closedPort(t), address)
	for range 2 {
		if submitted, err := client.Submit(t.Context(), &structs.JobSpec{}); err != nil || submitted.ID != 7 {
			t.Fatalf("got %+v, %v", submitted, err)
		}
	}
	if sent := []string{<-keys, <-keys, <-keys, <-keys}; sent[0] == "" || len(slices.Compact(sent[:3:3])) != 1 || sent[3] == sent[0] {
		t.Errorf("the keys were %q, want one for three tries and then another", sent)
	}
}

func TestPatienceEndsWithTheServersOwnWords(t *testing.T) {
	self := newIdentity()
	client := connect(t, self, closedPort(t), serve(t, self, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail":"no leader"}`, http.StatusServiceUnavailable)
	}))
	client.Patience = 50 * time.Millisecond
	_, err := client.Whoami(t.Context())
	if problem, is := errors.AsType[*view.Problem](err); !is || problem.Detail != "no leader" {
		t.Errorf("got %v", err)
	}
}

func TestALogThatAlwaysBreaksIsGivenUp(t *testing.T) {
	self := newIdentity()
	client := connect(t, self, serve(t, self, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Location", r.URL.Path)
		fmt.Fprint(w, "short")
	}))
	client.Patience = 50 * time.Millisecond
	if _, err := Collect(client.Logs(t.Context(), "1", LogOptions{})); !strings.Contains(fmt.Sprint(err), "the log broke off") {
		t.Errorf("got %v", err)
	}
}

func TestALeaderThatCannotBeDialledIsReachedThroughAFollower(t *testing.T) {
	self, leader := newIdentity(), closedPort(t)
	var calls atomic.Int32
	follower := serve(t, self, func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set(view.LeaderHeader, leader)
		fmt.Fprint(w, "{}")
	})
	client := connect(t, self, follower)
	must(client.Whoami(t.Context()))
	must(client.Whoami(t.Context()))
	if order := client.Servers(); calls.Load() != 2 || !slices.Equal(order, []string{follower, leader}) {
		t.Errorf("after %d calls the servers are %v, want the follower first", calls.Load(), order)
	}
}

func TestANameCannotChangeTheRoute(t *testing.T) {
	client := connect(t, newIdentity(), closedPort(t))
	for _, name := range []string{"", "..", "1/logs", "x?wait=true"} {
		if _, err := client.Job(t.Context(), name); err == nil || errors.Is(err, ErrUnreachable) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestConfigFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "muster", "config.json")
	if _, err := Load(path); !errors.Is(err, ErrNotLoggedIn) {
		t.Errorf("with no file: %v", err)
	}
	config := Config{Servers: []string{"127.0.0.1:7400"}, CA: "ca", Token: "canary"}
	if err := config.Save(path); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("the file's mode is %v", mode)
	}
	if diff := cmp.Diff(config, must(Load(path))); diff != "" {
		t.Error(diff)
	}
	for text, want := range map[string]string{
		"\ufeff{\"servers\":[\"a:1\"],\r\n\"ca\":\"ca\",\"token\":\"canary\"}": "<nil>",
		`{"servers":["a"],"ca":"ca","token":"canary"}`:                         `"a" is not an address`,
		`{"servers":["a:1"],"token":"canary"}`:                                 `"ca" is missing`,
		`{"token":"canary"`:                                                    "config.json: unexpected end",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "canary") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
