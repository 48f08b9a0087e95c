package structs

import "crypto/sha256"

// User is someone who may use the cluster.
type User struct {
	Name    string
	Account string // the UNIX account that their tasks run as
	Admin   bool
}

// TokenHash is the SHA-256 of a token's secret. The secret itself is never
// stored.
type TokenHash [sha256.Size]byte

// TokenKind says what a token lets its holder do.
type TokenKind uint8

// The kinds.
const (
	LoginToken      TokenKind = iota // act as a user
	JoinClientToken                  // get a client's certificate, any number of times
	JoinServerToken                  // get the cluster's keys, once
)

// Token is the stored half of a credential.
type Token struct {
	Hash    TokenHash
	Kind    TokenKind
	User    string // whom a login token acts as; who made a join token
	Expires Time   // zero for never
	UsedBy  string // the id of the server that spent it
}

// Expired reports whether the token's time is up.
func (t *Token) Expired(now Time) bool { return t.Expires != 0 && now >= t.Expires }
