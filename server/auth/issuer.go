package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// DefaultJoinTTL is how long a join token lasts, unless its maker says otherwise.
const DefaultJoinTTL = structs.Day

// Issuer makes tokens. Each method returns the op that stores a token's hash,
// and the token, which is good once that op has committed.
type Issuer struct {
	Secret  []byte // the cluster's
	CA      identity.Fingerprint
	Servers []string
	// Key is that of the write. Under a key the token's secret is derived, so that a
	// retry on any server gives the same token, though none of them has stored it.
	Key fsm.Key
	// Caller is the hash of the token that asks. With it in the derivation, nobody
	// else can repeat the request to learn the secret.
	Caller structs.TokenHash
}

// AddUser makes a user and their first login token. Their account is their name,
// unless one is given.
func (i Issuer) AddUser(user structs.User) (*fsm.AddUser, *identity.Token) {
	user.Account = cmp.Or(user.Account, user.Name)
	token := i.mint(structs.LoginToken)
	return &fsm.AddUser{User: user, Token: token.Hash()}, token
}

// AddToken makes a token that acts as user, or a join token that user answers for.
// It never expires if expires is zero.
func (i Issuer) AddToken(kind structs.TokenKind, user string, expires structs.Time) (*fsm.AddToken, *identity.Token) {
	token := i.mint(kind)
	return &fsm.AddToken{Token: structs.Token{Hash: token.Hash(), Kind: kind, User: user, Expires: expires}}, token
}

func (i Issuer) mint(kind structs.TokenKind) *identity.Token {
	token := identity.NewToken(kind, i.Servers, i.CA)
	if i.Key == (fsm.Key{}) {
		return token
	}
	message := append([]byte("token"), i.Caller[:]...)
	for _, part := range []uint64{i.Key.High, i.Key.Low, i.Key.Request} {
		message = binary.BigEndian.AppendUint64(message, part)
	}
	mac := hmac.New(sha256.New, i.Secret)
	mac.Write(message)
	copy(token.Secret[:], mac.Sum(nil))
	return token
}
