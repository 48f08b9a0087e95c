package sdk

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/structs/view"
)

// shunTime is how long a leader that could not be dialled is reached through its
// followers instead. Behind a tunnel, its own address may never work.
const shunTime = time.Minute

// directory is the servers that a client knows of, the most promising first.
type directory struct {
	mu        sync.Mutex
	addresses []string // replaced, never changed in place
	shunned   map[string]time.Time
	reached   bool
}

func newDirectory(addresses []string) *directory {
	return &directory{addresses: slices.Clone(addresses), shunned: map[string]time.Time{}}
}

func (d *directory) list() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.addresses
}

// everReached reports whether any server has ever answered.
func (d *directory) everReached() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reached
}

// answered takes in what the server at address says about the others.
func (d *directory) answered(address string, header http.Header) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reached = true
	for other := range strings.SplitSeq(header.Get(view.ServersHeader), ",") {
		if other != "" && !slices.Contains(d.addresses, other) {
			d.addresses = append(slices.Clip(d.addresses), other)
		}
	}
	if leader := header.Get(view.LeaderHeader); leader != "" && time.Since(d.shunned[leader]) > shunTime {
		address = leader
	}
	if d.addresses[0] != address {
		d.addresses = append([]string{address}, d.without(address)...)
	}
}

// failed puts a server that did not answer last.
func (d *directory) failed(address string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shunned[address] = time.Now()
	d.addresses = append(d.without(address), address)
}

func (d *directory) without(address string) []string {
	return slices.DeleteFunc(slices.Clone(d.addresses), func(other string) bool { return other == address })
}
