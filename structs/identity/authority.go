package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/muster/muster/structs"
)

const (
	year              = 365 * 24 * time.Hour
	authorityLifetime = 30 * year
	clientLifetime    = 10 * year
	serverLifetime    = 90 * 24 * time.Hour
	// clockSkew backdates certificates, for machines whose clocks are behind.
	clockSkew = 24 * time.Hour
)

// Keys are the secrets that all servers share. They are in a file on each server,
// and never in the replicated state.
type Keys struct {
	CA     []byte `json:"ca"`     // the authority's certificate, in DER
	CAKey  []byte `json:"ca_key"` // in PKCS #8
	Gossip []byte `json:"gossip"`
	Secret []byte `json:"secret"` // credentials are derived from it by HMAC
}

// NewKeys makes the keys of a new cluster.
func NewKeys() (*Keys, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	keys := &Keys{Gossip: make([]byte, 32), Secret: make([]byte, 32)}
	rand.Read(keys.Gossip)
	rand.Read(keys.Secret)
	if keys.CAKey, err = x509.MarshalPKCS8PrivateKey(key); err != nil {
		return nil, err
	}
	// The random part keeps two clusters' authorities apart in one trust store.
	root := template(pkix.Name{CommonName: "Muster authority " + rand.Text()[:8]}, authorityLifetime)
	root.KeyUsage = x509.KeyUsageCertSign
	root.IsCA, root.MaxPathLenZero = true, true
	if keys.CA, err = x509.CreateCertificate(rand.Reader, root, root, key.Public(), key); err != nil {
		return nil, err
	}
	return keys, nil
}

// Authority signs a cluster's certificates.
type Authority struct {
	certificate *x509.Certificate
	key         any
}

// NewAuthority returns the authority that keys hold.
func NewAuthority(keys *Keys) (*Authority, error) {
	certificate, err := x509.ParseCertificate(keys.CA)
	if err != nil {
		return nil, fmt.Errorf("the authority's certificate: %w", err)
	}
	key, err := x509.ParsePKCS8PrivateKey(keys.CAKey)
	if err != nil {
		return nil, fmt.Errorf("the authority's key: %w", err)
	}
	return &Authority{certificate, key}, nil
}

// Fingerprint returns the authority's name in tokens.
func (a *Authority) Fingerprint() Fingerprint { return sha256.Sum256(a.certificate.Raw) }

// PEM returns the authority's certificate, as config.json and curl take it.
func (a *Authority) PEM() string { return encodePEM(a.certificate) }

// SignClient returns, in DER, a certificate for the client that has this public
// key (in PKIX form). The agent's id is a hash of the key, so no holder of a join
// token can ask for another agent's.
func (a *Authority) SignClient(publicKey []byte) ([]byte, structs.AgentID, error) {
	key, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return nil, "", fmt.Errorf("the client's public key: %w", err)
	}
	if _, ok := key.(*ecdsa.PublicKey); !ok {
		return nil, "", errors.New("the client's public key is not an ECDSA key")
	}
	agent := hashID(publicKey)
	leaf := template(RoleClient.subject(agent), clientLifetime)
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	certificate, err := x509.CreateCertificate(rand.Reader, leaf, a.certificate, key, a.key)
	return certificate, structs.AgentID(agent), err
}

// mintServer makes a key and a certificate for a server that is reached as hosts.
// The chain includes the authority, which the holder of a token has not yet seen.
func (a *Authority) mintServer(id string, hosts []string) (*tls.Certificate, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	leaf := template(RoleServer.subject(id), serverLifetime)
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	leaf.DNSNames = []string{serverName, "localhost"}
	leaf.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if leaf, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der, a.certificate.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

func template(subject pkix.Name, lifetime time.Duration) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:               subject,
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}

// newKey uses P-256, since browsers do not accept Ed25519.
func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// hashID makes a public id that only the holder of data can claim.
func hashID(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

func encodePEM(certificate *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
}
