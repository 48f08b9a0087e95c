package main

import (
	"errors"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/cmd/muster/local"
	"github.com/muster/muster/server/api/sdk"
)

// logInAdmin gives whoever started a cluster its admin's config, unless they are
// logged in to another.
func logInAdmin(admin sdk.Config, adminPath string, logger *slog.Logger) {
	logIn := func(path string, err error) {
		if err == nil {
			err = adoptConfig(admin, path)
		}
		if err != nil {
			logger.Warn("to use this cluster, set "+sdk.ConfigVariable+" to its admin.json", "path", adminPath, "because", err)
		}
	}
	if caller := local.SudoCaller(); caller != nil && os.Getenv(sdk.ConfigVariable) == "" {
		asAccount(caller, func(err error) { logIn(filepath.Join(caller.HomeDir, ".config", "muster", "config.json"), err) })
	}
	logIn(sdk.DefaultPath())
}

func adoptConfig(admin sdk.Config, path string) error {
	current, err := sdk.Load(path)
	switch {
	case errors.Is(err, sdk.ErrNotLoggedIn), err == nil && current.Token == admin.Token: // the servers may have moved
		return admin.Save(path)
	case err == nil && current.CA != admin.CA:
		return errors.New(path + " is for another cluster")
	}
	return err
}

// asAccount runs work with an account's rights to files, so that the account owns
// what it makes.
func asAccount(account *user.User, work func(error)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		uid, uidErr := strconv.Atoi(account.Uid)
		gid, gidErr := strconv.Atoi(account.Gid)
		work(errors.Join(uidErr, gidErr, unix.Setfsgid(gid), unix.Setfsuid(uid)))
	}()
	<-done
}
