package launch

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/client/isolate"
)

type account struct {
	isolate.Account
	name, home string
}

// Self names the account that this process runs as. In a container, that may be
// a bare number.
func Self() string {
	uid := strconv.Itoa(os.Geteuid())
	if self, err := user.LookupId(uid); err == nil {
		return self.Username
	}
	return uid
}

// accountsKeptFor spares a directory server one question for each task of a
// burst, and is too short for anyone to wait on after changing a group.
const accountsKeptFor = 2 * time.Second

// accounts looks accounts up, and remembers them for a moment.
type accounts struct {
	mu      sync.Mutex
	lookups map[string]func() (*account, error)
	since   time.Time
}

func (a *accounts) find(name, node string) (*account, error) {
	a.mu.Lock()
	if time.Since(a.since) > accountsKeptFor {
		a.lookups, a.since = map[string]func() (*account, error){}, time.Now()
	}
	lookup := a.lookups[name]
	if lookup == nil {
		lookup = sync.OnceValues(func() (*account, error) { return lookUp(name, node) })
		a.lookups[name] = lookup
	}
	a.mu.Unlock()
	return lookup()
}

func lookUp(name, node string) (*account, error) {
	self := Self()
	if os.Geteuid() != 0 && name != self {
		return nil, taskError("the client on %s runs as %s and not as root, so it cannot run a task as %s", node, self, name)
	}
	entry, err := user.Lookup(name)
	if err != nil && name == self {
		return &account{isolate.Account{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}, name, "/"}, nil
	}
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return nil, taskError("%s has no UNIX account %q: make it there, or give the user another with `muster user add --unix`", node, name)
	}
	var groups []string
	if err == nil {
		groups, err = entry.GroupIds()
	}
	if err != nil {
		return nil, fmt.Errorf("looking up the account %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{entry.Uid, entry.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the account %s has a bad id: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &account{isolate.Account{UID: ids[0], GID: ids[1], Groups: ids[2:]}, name, entry.HomeDir}, nil
}
