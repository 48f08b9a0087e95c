// Package identity is how Muster's programs know one another: tokens, the
// cluster's certificate authority, the roles in its certificates, and joining.
//
// Trust starts from a token, which names the authority by fingerprint. Its holder
// sends the token's secret only to a server that this authority vouches for.
package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/structs"
)

// Fingerprint is the SHA-256 of an authority's certificate.
type Fingerprint [sha256.Size]byte

// Token is a credential as its holder has it. Its text is also the bearer token
// of the API.
type Token struct {
	Kind    structs.TokenKind
	Servers []string // where the servers were when it was made
	CA      Fingerprint
	Secret  [secretBytes]byte
}

const (
	secretBytes = 24
	// maxTokenBytes stops the reading of a file that cannot be a token.
	maxTokenBytes = 16 << 10
)

var kinds = [...]struct{ prefix, name, source string }{
	structs.LoginToken:      {"muster_login_", "login token", "muster user add"},
	structs.JoinClientToken: {"muster_client_", "client's join token", "muster token join client"},
	structs.JoinServerToken: {"muster_server_", "server's join token", "muster token join server"},
}

var errDamagedToken = errors.New("the token is cut short or altered: copy all of it again")

// NewToken returns a token with a fresh secret.
func NewToken(kind structs.TokenKind, servers []string, ca Fingerprint) *Token {
	token := &Token{Kind: kind, Servers: servers, CA: ca}
	rand.Read(token.Secret[:])
	return token
}

// Hash returns what the servers store of the token.
func (t *Token) Hash() structs.TokenHash { return sha256.Sum256(t.Secret[:]) }

// String returns the token's text, secret and all: its kind, and then in base 64
// the fingerprint, the secret, the addresses and a checksum.
func (t *Token) String() string {
	body := append(append(t.CA[:], t.Secret[:]...), strings.Join(t.Servers, ",")...)
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
	return kinds[t.Kind].prefix + base64.RawURLEncoding.EncodeToString(body)
}

// LogValue keeps the secret out of logs.
func (t *Token) LogValue() slog.Value { return slog.StringValue(kinds[t.Kind].name) }

// Expect refuses, by name, a token of another kind.
func (t *Token) Expect(kind structs.TokenKind) error {
	if t.Kind == kind {
		return nil
	}
	return fmt.Errorf("this is a %s, and what is needed is a %s: `%s` makes one", kinds[t.Kind].name, kinds[kind].name, kinds[kind].source)
}

// ParseToken reads a token's text. It ignores white space, even in the middle,
// where mail puts it. No error quotes the text.
func ParseToken(text string) (*Token, error) {
	text = strings.Join(strings.Fields(text), "")
	if text == "" {
		return nil, errors.New("the token is empty")
	}
	for kind, spelling := range kinds {
		if body, found := strings.CutPrefix(text, spelling.prefix); found {
			return decodeToken(structs.TokenKind(kind), body)
		}
	}
	return nil, errors.New("this is not a Muster token: one starts with muster_login_, muster_client_ or muster_server_")
}

func decodeToken(kind structs.TokenKind, text string) (*Token, error) {
	body, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(body) < sha256.Size+secretBytes+crc32.Size {
		return nil, errDamagedToken
	}
	body, sum := body[:len(body)-crc32.Size], body[len(body)-crc32.Size:]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(sum) {
		return nil, errDamagedToken
	}
	token := &Token{Kind: kind}
	body = body[copy(token.CA[:], body):]
	body = body[copy(token.Secret[:], body):]
	if len(body) > 0 {
		token.Servers = strings.Split(string(body), ",")
	}
	return token, nil
}

// ReadToken reads a file that should hold a token of the given kind.
func ReadToken(r io.Reader, kind structs.TokenKind) (*Token, error) {
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxTokenBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	token, err := ParseToken(string(text))
	if err != nil {
		return nil, err
	}
	if err := token.Expect(kind); err != nil {
		return nil, err
	}
	return token, nil
}
