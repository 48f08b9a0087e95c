package identity

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"
)

// serverName is in the certificate of every server, and of nothing else. Asking
// for it checks the role, whatever address was dialled.
const serverName = "server.muster.internal"

// ErrOtherCluster means that a server's authority is not the one in the token.
var ErrOtherCluster = errors.New("the server there belongs to another cluster than the token does")

// UserTLS returns the settings with which someone who has no certificate dials a
// server of the authority in caPEM.
func UserTLS(caPEM string) (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(caPEM)) {
		return nil, errors.New("the cluster's certificate is not in PEM form")
	}
	return dialing(roots), nil
}

func dialing(roots *x509.CertPool) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, ServerName: serverName}
}

func poolOf(ca *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca)
	return pool
}

// pinnedTLS returns the settings for dialling a server whose authority is known
// only by its fingerprint.
func (f Fingerprint) pinnedTLS() *tls.Config {
	config := dialing(nil)
	config.InsecureSkipVerify = true // VerifyConnection does the whole check
	config.VerifyConnection = func(state tls.ConnectionState) error {
		ca := offeredCA(&state)
		if sha256.Sum256(ca.Raw) != f {
			return ErrOtherCluster
		}
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: poolOf(ca), DNSName: serverName})
		return err
	}
	return config
}

func offeredCA(state *tls.ConnectionState) *x509.Certificate {
	return state.PeerCertificates[len(state.PeerCertificates)-1]
}

// FetchCA asks the token's servers, once each, for the certificate that its
// fingerprint names, and returns it in PEM form.
func (t *Token) FetchCA(ctx context.Context) (string, error) {
	failures := []error{errors.New("no server that the token names could be reached")}
	for _, address := range t.Servers {
		conn, err := dial(ctx, t.CA.pinnedTLS(), address, "http/1.1")
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", address, err))
			continue
		}
		state := conn.ConnectionState()
		return encodePEM(offeredCA(&state)), conn.Close()
	}
	return "", errors.Join(failures...)
}

const (
	// A machine that is off answers nothing, and the next one should be tried.
	connectTimeout = 3 * time.Second
	// A handshake may have to queue behind those of a whole fleet.
	dialTimeout = 30 * time.Second
)

func dial(ctx context.Context, config *tls.Config, address, alpn string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.NextProtos = []string{alpn}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}
