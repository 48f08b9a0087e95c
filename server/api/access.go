package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
)

func getCaller(x *exchange) error { return x.reply(http.StatusOK, query.NewUser(x.Caller.User)) }

func listUsers(x *exchange) error { return x.reply(http.StatusOK, x.Users()) }

func addUser(x *exchange, user *view.User) error {
	return x.issue(x.issuer().AddUser(structs.User(*user)))
}

func removeUser(x *exchange) error { return x.remove(&fsm.RemoveUser{Name: x.r.PathValue("name")}) }

func addLoginToken(x *exchange) error {
	user := x.r.PathValue("name")
	if !x.Caller.ActsFor(user) {
		return problem(http.StatusForbidden, "only an admin may make another user's token")
	}
	return x.issue(x.issuer().AddToken(structs.LoginToken, user, 0))
}

var joinKinds = map[string]structs.TokenKind{"client": structs.JoinClientToken, "server": structs.JoinServerToken}

func addJoinToken(x *exchange, request *view.JoinTokenRequest) error {
	kind, known := joinKinds[request.Role]
	if !known {
		return problem(http.StatusUnprocessableEntity, `role: %q is neither "server" nor "client"`, request.Role)
	}
	expires := structs.Now().Add(cmp.Or(request.TTL, auth.DefaultJoinTTL))
	return x.issue(x.issuer().AddToken(kind, x.Caller.User.Name, expires))
}

func (x *exchange) issuer() auth.Issuer {
	self := x.api.config.Identity
	return auth.Issuer{
		Secret: self.Keys.Secret, CA: self.Fingerprint(), Servers: slices.Sorted(slices.Values(x.api.config.Consensus.Addresses())),
		Key: x.key(), Caller: x.Caller.Token.Hash,
	}
}

// issue commits the op that stores a token, and answers with the token.
func (x *exchange) issue(op fsm.Op, token *identity.Token) error {
	if _, err := x.propose(op); err != nil {
		return err
	}
	stored := x.State.Token(token.Hash())
	if stored == nil {
		return problem(http.StatusConflict, "the token that was made under this %s is gone, or went to another login: ask with a new key", view.KeyHeader)
	}
	x.w.Header()["Cache-Control"] = noStore
	return x.reply(http.StatusCreated, view.Token{Token: token.String(), Expires: stored.Expires.UTC()})
}
