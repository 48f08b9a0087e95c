package identity

import (
	"crypto/tls"
	"crypto/x509/pkix"
)

// Role is what a certificate lets its holder do. It is the subject's
// organizational unit.
type Role string

// The roles. People have tokens, and no certificate.
const (
	RoleServer Role = "server"
	RoleClient Role = "client"
)

func (r Role) subject(id string) pkix.Name {
	return pkix.Name{OrganizationalUnit: []string{string(r)}, CommonName: id}
}

// Peer is the other end of a connection, as the authority vouches for it.
type Peer struct {
	Role Role
	ID   string // a server's Raft id, or a client's structs.AgentID
}

// PeerOf returns the zero Peer unless the other end showed a valid certificate.
func PeerOf(state *tls.ConnectionState) Peer {
	if state == nil || len(state.VerifiedChains) == 0 {
		return Peer{}
	}
	subject := state.VerifiedChains[0][0].Subject
	if len(subject.OrganizationalUnit) != 1 {
		return Peer{}
	}
	return Peer{Role(subject.OrganizationalUnit[0]), subject.CommonName}
}
