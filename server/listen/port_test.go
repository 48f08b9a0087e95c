package listen

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// open returns a port whose routes each answer with their name.
func open(t *testing.T) (address string, self *identity.Server) {
	self = must(identity.NewServer(must(identity.NewKeys()), "id"))
	port := Serve(must(net.Listen("tcp", "127.0.0.1:0")), self, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { port.Close() })
	for name, route := range map[string]*Route{"raft": port.Raft, "peers": port.Peers, "nodes": port.Nodes} {
		go func() {
			for conn, err := route.Accept(); err == nil; conn, err = route.Accept() {
				_, _ = io.WriteString(conn, name)
				conn.Close()
			}
		}()
	}
	go http.Serve(port.HTTP, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) //nolint:errcheck // it ends only when closed
	return port.HTTP.Addr().String(), self
}

// asClient trusts one server's authority, and has a client's certificate from another's.
func asClient(trusted, signer *identity.Server) *tls.Config {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der, _, _ := signer.SignClient(must(x509.MarshalPKIXPublicKey(key.Public())))
	config := must(identity.UserTLS(trusted.PEM()))
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
	}
	return config
}

// reach returns the name of the route that answers, or nothing.
func reach(address string, config *tls.Config, protocol string) string {
	config = config.Clone()
	config.NextProtos = []string{protocol}
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return ""
	}
	defer conn.Close()
	name, _ := io.ReadAll(conn)
	return string(name)
}

func TestEachRouteAdmitsOnlyItsRole(t *testing.T) {
	address, self := open(t)
	old := self.PeerTLS()
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for who, test := range map[string]struct {
		config  *tls.Config
		reaches string
	}{
		"a server":                 {self.PeerTLS(), "raft,peers,"},
		"a client":                 {asClient(self, self), ",,nodes"},
		"a person":                 {must(identity.UserTLS(self.PEM())), ",,"},
		"another cluster's client": {asClient(self, must(identity.NewServer(must(identity.NewKeys()), "id"))), ",,"},
		"a server on TLS 1.2":      {old, ",,"},
	} {
		var reached []string
		for _, protocol := range []string{RaftProtocol, PeerProtocol, wire.Protocol} {
			reached = append(reached, reach(address, test.config, protocol))
		}
		if got := strings.Join(reached, ","); got != test.reaches {
			t.Errorf("%s reaches %q, want %q", who, got, test.reaches)
		}
	}
}

func TestHTTP(t *testing.T) {
	address, self := open(t)
	for _, version := range []int{1, 2} {
		config := must(identity.UserTLS(self.PEM()))
		config.ServerName = "" // the address, as curl checks it
		transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: version == 2}
		defer transport.CloseIdleConnections()
		response := must((&http.Client{Transport: transport}).Get("https://" + address)) //nolint:bodyclose // it has none
		if response.ProtoMajor != version || response.StatusCode != http.StatusOK {
			t.Errorf("HTTP/%d got %s %s", version, response.Proto, response.Status)
		}
	}
	plain := must(net.Dial("tcp", address))
	defer plain.Close()
	must(io.WriteString(plain, "GET / HTTP/1.0\r\n\r\n"))
	if answer, _ := io.ReadAll(plain); !strings.Contains(string(answer), "https://") {
		t.Errorf("plain HTTP got %q", answer)
	}
}

// deaf sends a hello, and then stalls until it is let go.
type deaf struct {
	net.Conn
	stalled chan<- struct{}
	letGo   <-chan struct{}
}

func (d deaf) Read([]byte) (int, error) {
	d.stalled <- struct{}{}
	<-d.letGo
	return 0, io.EOF
}

func TestAFleetGetsPastStalledCallers(t *testing.T) {
	address, self := open(t)
	config := asClient(self, self)
	config.NextProtos = []string{wire.Protocol}
	stalled := make(chan struct{})
	for range 50 {
		silent, slow := must(net.Dial("tcp", address)), must(net.Dial("tcp", address))
		defer silent.Close()
		defer slow.Close()
		go tls.Client(deaf{slow, stalled, t.Context().Done()}, config).Handshake() //nolint:errcheck // it never finishes
		<-stalled
	}
	var fleet sync.WaitGroup
	for range 100 {
		fleet.Go(func() {
			if reach(address, config, wire.Protocol) != "nodes" {
				t.Error("a node was turned away")
			}
		})
	}
	fleet.Wait()
}
