package fsm

import (
	"slices"

	"github.com/muster/muster/structs"
)

// Init makes the cluster, with its first admin. It is refused with [ErrConflict]
// if that has been done.
type Init struct {
	Cluster structs.Cluster
	Admin   AddUser
}

func (op *Init) apply(m *Machine) Result {
	switch {
	case m.state.meta.Cluster.Epoch != 0:
		return refuse(ErrConflict, "the cluster has already been made")
	case op.Cluster.Epoch == 0 || !op.Admin.User.Admin:
		return refuse(ErrInvalid, "a cluster needs an epoch and an admin")
	case op.Cluster.NodeLease < structs.MinNodeLease:
		return refuse(ErrInvalid, "the node lease must be at least %v", structs.MinNodeLease)
	}
	result := op.Admin.apply(m)
	if result.Err == nil {
		m.state.meta.Cluster = op.Cluster
	}
	return result
}

// AddUser adds a user with a first login token.
type AddUser struct {
	User  structs.User
	Token structs.TokenHash
}

func (op *AddUser) apply(m *Machine) Result {
	user := op.User
	if err := structs.CheckName(user.Name); err != nil {
		return refuse(ErrInvalid, "user: %v", err)
	}
	if err := structs.CheckName(user.Account); err != nil {
		return refuse(ErrInvalid, "UNIX account: %v", err)
	}
	if m.state.User(user.Name) != nil {
		return refuse(ErrConflict, "user %s already exists", user.Name)
	}
	m.state.putUser(&user)
	m.state.putToken(&structs.Token{Hash: op.Token, Kind: structs.LoginToken, User: user.Name})
	return Result{}
}

// RemoveUser removes a user and every token that is theirs or that they made.
// Their jobs stay.
type RemoveUser struct{ Name string }

func (op *RemoveUser) apply(m *Machine) Result {
	otherAdmin := func(user *structs.User) bool { return user.Admin && user.Name != op.Name }
	switch {
	case m.state.User(op.Name) == nil:
		return refuse(ErrNotFound, "there is no user %s", op.Name)
	case !slices.ContainsFunc(slices.Collect(m.state.Users()), otherAdmin):
		return refuse(ErrConflict, "%s is the last admin: add another first", op.Name)
	}
	m.state.users.delete(digestKey([]byte(op.Name)))
	m.dropTokens(func(token *structs.Token) bool { return token.User == op.Name })
	return Result{}
}

// AddToken adds a token, and clears away those that have expired.
type AddToken struct{ Token structs.Token }

func (op *AddToken) apply(m *Machine) Result {
	token := op.Token
	if m.state.User(token.User) == nil {
		return refuse(ErrNotFound, "there is no user %s", token.User)
	}
	m.dropTokens(func(old *structs.Token) bool { return old.Expired(m.now) })
	if m.state.Token(token.Hash) == nil {
		m.state.putToken(&token)
	}
	return Result{}
}

// SpendToken gives a server's join token to one server, which may repeat this.
type SpendToken struct {
	Hash   structs.TokenHash
	Server string // its Raft id
}

func (op *SpendToken) apply(m *Machine) Result {
	token := m.state.Token(op.Hash)
	switch {
	case op.Server == "":
		return refuse(ErrInvalid, "the joining server has no id")
	case token == nil || token.Kind != structs.JoinServerToken || token.Expired(m.now):
		return refuse(ErrNotFound, "the join token is unknown or has expired: make another with `muster token join server`")
	case token.UsedBy != "" && token.UsedBy != op.Server:
		return refuse(ErrConflict, "another server has used this join token: make another with `muster token join server`")
	}
	spent := *token
	spent.UsedBy = op.Server
	m.state.putToken(&spent)
	return Result{}
}

func (s *State) putUser(user *structs.User)    { s.users.put(digestKey([]byte(user.Name)), user) }
func (s *State) putToken(token *structs.Token) { s.tokens.put(keyOf(token.Hash), token) }

func (m *Machine) dropTokens(unwanted func(*structs.Token) bool) {
	for _, token := range slices.Collect(m.state.tokens.all()) {
		if unwanted(token) {
			m.state.tokens.delete(keyOf(token.Hash))
		}
	}
}
