//go:build linux

package local

import (
	"os"
	"os/user"

	"github.com/muster/muster/client/launch"
)

// Caller is the UNIX account of whoever ran this program, even through sudo.
func Caller() string {
	if caller := SudoCaller(); caller != nil {
		return caller.Username
	}
	return launch.Self()
}

// SudoCaller returns the account that became root through sudo, or nil.
func SudoCaller() *user.User {
	caller, err := user.Lookup(os.Getenv("SUDO_USER"))
	if err != nil || os.Geteuid() != 0 || caller.Uid == "0" {
		return nil
	}
	return caller
}
