package identity

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"time"
)

// Server is one server's identity. It holds the authority's key, so it mints its
// own certificate, and a new one long before that expires.
type Server struct {
	*Authority
	ID   string // its Raft id
	Keys *Keys

	hosts []string
	roots *x509.CertPool

	mu      sync.Mutex
	current *tls.Certificate
}

// NewServer returns the identity of a server that is reached at these host names
// and IP addresses, and on loopback.
func NewServer(keys *Keys, id string, hosts ...string) (*Server, error) {
	authority, err := NewAuthority(keys)
	if err != nil {
		return nil, err
	}
	server := &Server{Authority: authority, ID: id, Keys: keys, hosts: hosts, roots: poolOf(authority.certificate)}
	if _, err := server.ownCertificate(); err != nil {
		return nil, err
	}
	return server, nil
}

func (s *Server) ownCertificate() (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || time.Until(s.current.Leaf.NotAfter) < serverLifetime/2 || time.Until(s.current.Leaf.NotBefore) > 0 {
		fresh, err := s.mintServer(s.ID, s.hosts)
		if err != nil {
			return nil, err
		}
		s.current = fresh
	}
	return s.current, nil
}

// ListenTLS returns the settings of the server's port. A certificate is optional,
// since people have none: [PeerOf] says who called.
func (s *Server) ListenTLS() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.ownCertificate() },
		ClientAuth:             tls.VerifyClientCertIfGiven,
		ClientCAs:              s.roots,
		SessionTicketsDisabled: true, // connections are long, and nothing resumes one
	}
}

// PeerTLS returns the settings for dialling another server, as a server.
func (s *Server) PeerTLS() *tls.Config {
	config := dialing(s.roots)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.ownCertificate() }
	return config
}

// Dial connects to another server, to speak the protocol that alpn names.
func (s *Server) Dial(ctx context.Context, address, alpn string) (net.Conn, error) {
	conn, err := dial(ctx, s.PeerTLS(), address, alpn)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
