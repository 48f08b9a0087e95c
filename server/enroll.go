package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"path"
	"slices"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/identity"
)

// Founding describes a new cluster.
type Founding struct {
	Admin          string // the UNIX account of the first admin, and their name
	NodeLease      structs.Duration
	AllowSimulated bool
	Storage        string // a folder that all nodes share, or empty
}

// enroll gets the cluster's keys into the data directory, unless it has them.
func (s *Server) enroll(ctx context.Context) error {
	switch token := s.config.Join; {
	case s.dir.Keys == nil && s.config.Init != nil:
		return s.found(*s.config.Init)
	case s.dir.Keys == nil:
		return s.join(ctx, token)
	case token == nil:
		return nil
	default:
		authority, err := identity.NewAuthority(s.dir.Keys)
		if err == nil && authority.Fingerprint() != token.CA {
			err = fmt.Errorf("%s belongs to another cluster than the token does: to join that one, use a new --data-dir", s.dir.path)
		}
		return err
	}
}

// found makes the keys and the first admin. The first term commits them.
func (s *Server) found(founding Founding) error {
	// The log would refuse these too, but only after the data directory is spoiled.
	if founding.NodeLease < structs.MinNodeLease {
		return fmt.Errorf("--node-lease must be at least %v", structs.MinNodeLease)
	}
	if founding.Storage != "" && !path.IsAbs(founding.Storage) {
		return fmt.Errorf("--storage %q is relative: give the whole path, as the nodes see it", founding.Storage)
	}
	if err := structs.CheckName(founding.Admin); err != nil {
		return fmt.Errorf("the first admin's account: %w", err)
	}
	keys, err := identity.NewKeys()
	if err != nil {
		return err
	}
	authority, err := identity.NewAuthority(keys)
	if err != nil {
		return err
	}
	token := identity.NewToken(structs.LoginToken, []string{s.address}, authority.Fingerprint())
	s.admin = sdk.Config{Servers: token.Servers, CA: authority.PEM(), Token: token.String()}
	// The only copy of the token is stored first. A crash after it starts afresh.
	if s.dir.path != "" {
		if err := s.admin.Save(AdminPath(s.dir.path)); err != nil {
			return err
		}
	}
	s.dir.Keys = keys
	s.dir.Founding = &fsm.Init{
		Cluster: structs.Cluster{
			Epoch: structs.Epoch(rand.Uint64() | 1), NodeLease: founding.NodeLease, AllowSimulated: founding.AllowSimulated, Storage: founding.Storage,
		},
		Admin: fsm.AddUser{User: structs.User{Name: founding.Admin, Account: founding.Admin, Admin: true}, Token: token.Hash()},
	}
	return s.dir.save()
}

// finishFounding commits the new cluster, if that is still to be done.
func (s *Server) finishFounding(ctx context.Context, term *consensus.Term) error {
	if s.dir.Founding == nil {
		return nil
	}
	result, err := term.Propose(ctx, fsm.Command{Op: s.dir.Founding})
	if err != nil {
		return err
	}
	if result.Err != nil && !errors.Is(result.Err, fsm.ErrConflict) {
		return result.Err
	}
	s.dir.Founding = nil
	return s.dir.save()
}

func (s *Server) join(ctx context.Context, token *identity.Token) error {
	onLoopback := func(address string) bool {
		return hostOf(address) == "localhost" || net.ParseIP(hostOf(address)).IsLoopback()
	}
	if onLoopback(s.address) && !slices.ContainsFunc(token.Servers, onLoopback) {
		return fmt.Errorf("the cluster's servers could not reach this one at %s: give --listen an address of this machine on their network", s.address)
	}
	// A replacement has the address of a server that the token names. Its port is bound
	// but not yet served, so a call to it would hang.
	others := *token
	others.Servers = slices.DeleteFunc(slices.Clone(token.Servers), func(address string) bool { return address == s.address })
	if len(others.Servers) == 0 {
		return fmt.Errorf("the token names no server but %s, which is this one's own address: give another --listen, or make a new token", s.address)
	}
	// The token will be spent on this claim, so the claim must survive a crash.
	if err := s.dir.save(); err != nil {
		return err
	}
	answer, err := identity.JoinServer(ctx, &others, identity.JoinServerRequest{
		Claim: s.dir.Claim, Name: s.config.Name, Address: s.address, Format: format.State.Newest,
	})
	if err != nil {
		return err
	}
	s.dir.Keys, s.dir.Seeds = answer.Keys, answer.Servers
	return s.dir.save()
}

// keepAdminCurrent lists every server in admin.json, so that the file still works
// when this one is down.
func (s *Server) keepAdminCurrent(ctx context.Context) {
	for ctx.Err() == nil {
		changed := s.node.Changed()
		admin, err := sdk.Load(AdminPath(s.dir.path))
		if err != nil {
			return // only a founder has the file, and its owner may take it away
		}
		if servers := s.node.Addresses(); len(servers) > 0 && !slices.Equal(servers, admin.Servers) {
			admin.Servers = servers
			if err := admin.Save(AdminPath(s.dir.path)); err != nil {
				s.config.Logger.Warn("cannot update admin.json", "error", err)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
