//go:build linux

package local

import (
	"os"
	"os/user"
	"strconv"
)

// Caller is the UNIX account of whoever ran this program, even through sudo.
func Caller() string {
	if caller := SudoCaller(); caller != nil {
		return caller.Username
	}
	uid := strconv.Itoa(os.Geteuid())
	if account, err := user.LookupId(uid); err == nil {
		return account.Username
	}
	return uid // in a container, an account may have no name
}

// SudoCaller returns the account that became root through sudo, or nil.
func SudoCaller() *user.User {
	caller, err := user.Lookup(os.Getenv("SUDO_USER"))
	if err != nil || os.Geteuid() != 0 || caller.Uid == "0" {
		return nil
	}
	return caller
}
