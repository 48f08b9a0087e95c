// Package auth decides who a caller is and what they may do, and makes the
// commands that add users and tokens. It only reads the state: proposing a command
// is its caller's business.
package auth

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// The kinds of refusal, for [errors.Is].
var (
	ErrUnauthenticated = errors.New("not authenticated")
	ErrForbidden       = errors.New("not allowed")
)

// Credential is what a request claims, before the state has been asked. The zero
// value claims nothing.
type Credential struct {
	hash structs.TokenHash
	task *taskClaim
}

// ParseBearer reads the value of an Authorization header, given the cluster's secret.
func ParseBearer(header string, secret []byte) (Credential, error) {
	scheme, text, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Credential{}, fmt.Errorf(`%w: send a token in the header "Authorization: Bearer TOKEN"`, ErrUnauthenticated)
	}
	if token, ok := identity.ParseTaskToken(text); ok {
		return Credential{task: &taskClaim{token, secret}}, nil
	}
	token, err := identity.ParseToken(text)
	if err != nil {
		return Credential{}, fmt.Errorf("%w: %w", ErrUnauthenticated, err)
	}
	return Credential{hash: token.Hash()}, nil
}

// Caller is the holder of a credential. The zero value is nobody.
type Caller struct {
	User   *structs.User  // set only by a login token
	Token  *structs.Token // of any kind
	TaskOf structs.JobID  // set only by a task's token
}

// Authorize finds who holds the credential, and checks that they have a
// permission. A stream calls it again with each new state.
func (c Credential) Authorize(state *fsm.State, now structs.Time, need Permission) (Caller, error) {
	caller, err := c.identify(state, now)
	if err == nil {
		err = caller.check(need)
	}
	if err != nil {
		return Caller{}, err
	}
	return caller, nil
}

func (c Credential) identify(state *fsm.State, now structs.Time) (Caller, error) {
	if c.task != nil {
		return c.task.identify(state)
	}
	if c.hash == (structs.TokenHash{}) {
		return Caller{}, nil
	}
	token := state.Token(c.hash)
	if token == nil || token.Expired(now) {
		return Caller{}, fmt.Errorf("%w: the token has expired, was revoked or is of another cluster; ask an admin for a new one", ErrUnauthenticated)
	}
	caller := Caller{Token: token}
	if token.Kind == structs.LoginToken {
		caller.User = state.User(token.User)
	}
	return caller, nil
}

// Admin reports whether the caller may do anything.
func (c Caller) Admin() bool { return c.User != nil && c.User.Admin }

// ActsFor reports whether the caller may see and stop a user's jobs, and make
// their login tokens.
func (c Caller) ActsFor(user string) bool { return c.Admin() || c.User != nil && c.User.Name == user }
