package identity

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/structs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newServer() *Server { return must(NewServer(must(NewKeys()), "id", "10.0.0.1", "muster.example")) }

func serve(t *testing.T, config *tls.Config, handler http.HandlerFunc) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(tls.NewListener(listener, config)) //nolint:errcheck // it ends only when closed
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

// signing gives any client its certificate.
func signing(self *Server) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request JoinClientRequest
		_ = json.NewDecoder(r.Body).Decode(&request)
		certificate, _, _ := self.SignClient(request.PublicKey)
		_ = json.NewEncoder(w).Encode(JoinClientResponse{certificate, self.PEM(), []string{r.Host}})
	}
}

func clientToken(self *Server, servers ...string) *Token {
	return NewToken(structs.JoinClientToken, servers, self.Fingerprint())
}

func TestAClientJoinsOnceTheServersAreUp(t *testing.T) {
	self, dir := newServer(), t.TempDir()
	var requests atomic.Int32
	address := serve(t, self.ListenTLS(), func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		signing(self)(w, r)
	})
	if _, err := OpenClient(t.Context(), dir, nil); !errors.Is(err, ErrNotJoined) {
		t.Errorf("with no token: %v", err)
	}
	token := clientToken(self, address)
	joined := must(OpenClient(t.Context(), dir, token))
	if mode := must(os.Stat(filepath.Join(dir, "identity.json"))).Mode(); mode != 0o600 {
		t.Errorf("its key has mode %v", mode)
	}
	if err := joined.Remember([]string{"127.0.0.2:7400"}); err != nil {
		t.Fatal(err)
	}

	again := must(OpenClient(t.Context(), dir, token))
	if !slices.Equal(again.stored.Key, joined.stored.Key) || requests.Load() != 3 || !slices.Equal(again.Servers(), []string{"127.0.0.2:7400", address}) {
		t.Errorf("after a restart it has another key, made %d requests or knows %v", requests.Load(), again.Servers())
	}
	if _, err := OpenClient(t.Context(), dir, clientToken(newServer(), address)); !strings.Contains(fmt.Sprint(err), "another cluster") {
		t.Errorf("with another cluster's token: %v", err)
	}
}

func TestARefusedJoinIsNotRepeated(t *testing.T) {
	self := newServer()
	address := serve(t, self.ListenTLS(), func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail":"the token has expired"}`, http.StatusUnauthorized)
	})
	if _, err := OpenClient(t.Context(), t.TempDir(), clientToken(self, address)); !strings.Contains(fmt.Sprint(err), "has expired") {
		t.Error(err)
	}
}

func TestNoSecretGoesToAnotherCluster(t *testing.T) {
	address := serve(t, newServer().ListenTLS(), func(http.ResponseWriter, *http.Request) { t.Error("the token was sent") })
	if _, err := OpenClient(t.Context(), t.TempDir(), clientToken(newServer(), address)); !errors.Is(err, ErrOtherCluster) {
		t.Error(err)
	}
}

func TestOnlyAServerPassesForOne(t *testing.T) {
	self := newServer()
	client := must(OpenClient(t.Context(), t.TempDir(), clientToken(self, serve(t, self.ListenTLS(), signing(self)))))
	for name, test := range map[string]struct {
		certificate tls.Certificate
		passes      bool
	}{
		"a server":                 {*must(self.ownCertificate()), true},
		"a client":                 {client.config.Certificates[0], false},
		"another cluster's server": {*must(newServer().ownCertificate()), false},
	} {
		// The authority's certificate is public, so anyone can offer it.
		test.certificate.Certificate = [][]byte{test.certificate.Certificate[0], self.Keys.CA}
		address := serve(t, &tls.Config{Certificates: []tls.Certificate{test.certificate}}, nil)
		_, withToken := clientToken(self, address).FetchCA(t.Context())
		conn, asClient := client.Dial(t.Context(), address, "http/1.1")
		if asClient == nil {
			conn.Close()
		}
		if (withToken == nil) != test.passes || (asClient == nil) != test.passes {
			t.Errorf("%s: to a token's holder %v, and to a client %v", name, withToken, asClient)
		}
	}
}

func TestAServersCertificateNamesItsHostsAndRenews(t *testing.T) {
	self := newServer()
	first := must(self.ownCertificate())
	for _, host := range []string{"10.0.0.1", "muster.example", "localhost", "127.0.0.1", "::1"} {
		if _, err := first.Leaf.Verify(x509.VerifyOptions{Roots: self.roots, DNSName: host}); err != nil {
			t.Error(err)
		}
	}
	if must(self.ownCertificate()) != first {
		t.Error("a fresh certificate was replaced")
	}
	first.Leaf.NotAfter = time.Now().Add(serverLifetime / 3)
	if must(self.ownCertificate()) == first {
		t.Error("an old certificate was kept")
	}
}
