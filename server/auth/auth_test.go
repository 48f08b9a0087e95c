package auth

import (
	"bytes"
	"errors"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

func TestAuthorize(t *testing.T) {
	machine := fsm.New()
	addAdmin, admin := Issuer{}.AddUser(structs.User{Name: "root", Admin: true})
	addJoin, join := Issuer{}.AddToken(structs.JoinClientToken, "root", 100)
	machine.Apply(1, fsm.Command{Op: addAdmin}, fsm.Command{Op: addJoin})
	state := machine.Snapshot()
	// The kind in a token's text is only a label. The stored one counts.
	relabelled := *join
	relabelled.Kind = structs.LoginToken

	for _, test := range []struct {
		name, header string
		now          structs.Time
		need         Permission
		want         error
	}{
		{"an admin", "Bearer " + admin.String(), 0, Admins, nil},
		{"the scheme in lower case", "bearer " + admin.String(), 0, Users, nil},
		{"another scheme", "Basic " + admin.String(), 0, Users, ErrUnauthenticated},
		{"no permission named", "Bearer " + admin.String(), 0, 0, ErrForbidden},
		{"a join token in time", "Bearer " + join.String(), 99, JoiningClients, nil},
		{"a join token too late", "Bearer " + join.String(), 100, JoiningClients, ErrUnauthenticated},
		{"an admin's join token as a login", "Bearer " + relabelled.String(), 0, Users, ErrForbidden},
	} {
		credential, err := ParseBearer(test.header, nil)
		if err == nil {
			_, err = credential.Authorize(state, test.now, test.need)
		}
		if !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, err, test.want)
		}
	}

	var stored bytes.Buffer
	if err := state.Save(&stored); err != nil || bytes.Contains(stored.Bytes(), admin.Secret[:]) {
		t.Errorf("a snapshot has a token's secret, or failed: %v", err)
	}
	if nobody := (Caller{}); nobody.ActsFor("") || nobody.Admin() {
		t.Error("nobody has rights")
	}
}

func TestASecretIsDerivedFromAllThatAsksForIt(t *testing.T) {
	secret := func(i Issuer) structs.TokenHash { return i.mint(structs.LoginToken).Hash() }
	base := Issuer{Secret: []byte("cluster"), Key: fsm.NewKey("root", "k", []byte("request"))}
	if first, again := secret(base), secret(base); first != again {
		t.Error("a retry gives another token")
	}
	for name, change := range map[string]func(*Issuer){
		"cluster": func(i *Issuer) { i.Secret = []byte("other") },
		"user":    func(i *Issuer) { i.Key = fsm.NewKey("other", "k", []byte("request")) },
		"key":     func(i *Issuer) { i.Key = fsm.NewKey("root", "other", []byte("request")) },
		"request": func(i *Issuer) { i.Key = fsm.NewKey("root", "k", []byte("other")) },
		"login":   func(i *Issuer) { i.Caller[0]++ },
	} {
		other := base
		if change(&other); secret(other) == secret(base) {
			t.Errorf("another %s gives the same token", name)
		}
	}
	base.Key = fsm.Key{}
	if first, second := secret(base), secret(base); first == second {
		t.Error("with no key, two tokens are the same")
	}
}
