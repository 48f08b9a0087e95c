package main

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/test/testenv"
)

func TestStartingAClusterReplacesNobodysLogin(t *testing.T) {
	path := filepath.Join(t.TempDir(), "muster", "config.json")
	for _, step := range []struct {
		what, server, ca, token string
		kept                    string
		warns                   bool
	}{
		{"the first start", "a:1", "ours", "admin", "a:1", false},
		{"a start at another address", "b:1", "ours", "admin", "b:1", false},
		{"another user of the cluster", "c:1", "ours", "other", "b:1", false},
		{"another cluster", "d:1", "theirs", "other", "b:1", true},
	} {
		warning := adoptConfig(sdk.Config{Servers: []string{step.server}, CA: step.ca, Token: step.token}, path)
		config, err := sdk.Load(path)
		if err != nil || config.Servers[0] != step.kept || (warning != nil) != step.warns {
			t.Errorf("after %s the servers are %v: %v, %v", step.what, config.Servers, warning, err)
		}
	}
}

func TestTheCallerOfSudoOwnsTheirConfig(t *testing.T) {
	testenv.Root(t)
	home := t.TempDir()
	if err := errors.Join(os.Chmod(filepath.Dir(home), 0o711), os.Chown(home, 65534, 65534)); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(home, ".config", "muster", "config.json")
	asAccount(&user.User{Uid: "65534", Gid: "65534"}, func(err error) {
		if err := errors.Join(err, adoptConfig(sdk.Config{}, path)); err != nil {
			t.Error(err)
		}
	})
	for ; path != home; path = filepath.Dir(path) {
		var stat syscall.Stat_t
		if err := syscall.Stat(path, &stat); err != nil || stat.Uid != 65534 {
			t.Errorf("%s belongs to %d: %v", path, stat.Uid, err)
		}
	}
}
