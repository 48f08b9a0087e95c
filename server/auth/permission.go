package auth

import (
	"fmt"

	"github.com/muster/muster/structs"
)

// Permission is who may use a route. Nobody has the zero value.
type Permission uint8

// The permissions.
const (
	Anyone        Permission = iota + 1
	UsersAndTasks            // a task finds only its own job
	Users
	Admins
	JoiningClients
	JoiningServers
)

func (c Caller) check(need Permission) error {
	var has bool
	why := "nobody may do this"
	switch need {
	case Anyone:
		has = true
	case UsersAndTasks, Users:
		has, why = c.User != nil || need == UsersAndTasks && c.TaskOf != 0, "this needs a login token, which `muster user add` makes"
	case Admins:
		has, why = c.Admin(), "only an admin may do this"
	case JoiningClients:
		has, why = c.holds(structs.JoinClientToken), "this needs a client's join token, which `muster token join client` makes"
	case JoiningServers:
		has, why = c.holds(structs.JoinServerToken), "this needs a server's join token, which `muster token join server` makes"
	}
	if !has {
		if c.TaskOf != 0 {
			why = "a task's token can only show and enter its own job; for more, point MUSTER_CONFIG at a user's config"
		}
		return fmt.Errorf("%w: %s", ErrForbidden, why)
	}
	return nil
}

func (c Caller) holds(kind structs.TokenKind) bool { return c.Token != nil && c.Token.Kind == kind }
