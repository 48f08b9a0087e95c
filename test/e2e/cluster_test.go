package e2e

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/rig"
	"github.com/muster/muster/test/testenv"
)

// patience is long, because it only matters to a test that is about to fail.
const patience = 2 * time.Minute

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// cluster is a [rig.Cluster] that ends with its test, and shows its logs if that
// fails.
type cluster struct{ *rig.Cluster }

func startCluster(t *testing.T, servers int, initFlags ...string) cluster {
	t.Helper()
	path := binary(t)
	c, err := rig.Start(bounded(t), rig.Options{Binary: path, Servers: servers, Init: initFlags})
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(rig.Logs(c.Processes()))
		}
		check(t, c.Close())
	})
	return cluster{c}
}

func (c cluster) addNode(t *testing.T, name string, flags ...string) *rig.Process {
	t.Helper()
	client, err := c.AddClient(bounded(t), name, flags...)
	check(t, err)
	return client
}

// addTwoNodes adds two nodes of one CPU each, and returns their clients by name.
// Each has its name as the label "host".
func (c cluster) addTwoNodes(t *testing.T) map[string]*rig.Process {
	t.Helper()
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		testenv.Missing(t, "it needs two CPUs")
	}
	clients := map[string]*rig.Process{}
	for cpu := 0; len(clients) < 2; cpu++ {
		if allowed.IsSet(cpu) {
			name := "n" + strconv.Itoa(len(clients)+1)
			ports := structs.Span(20000+1000*len(clients), 1000)
			clients[name] = c.addNode(t, name, "--cpus", strconv.Itoa(cpu), "--ports", ports.String(), "--label", "host="+name)
		}
	}
	return clients
}

// admin returns the first admin, at a terminal in a new folder.
func (c cluster) admin(t *testing.T) *user { return newUser(t, c.ConfigPath()) }

// needEnforced skips a test of isolation that the node says it cannot give.
func (u *user) needEnforced(node, what string) {
	u.t.Helper()
	unenforced := u.node(node).Unenforced
	if i := slices.IndexFunc(unenforced, func(lack structs.Unenforced) bool { return lack.What == what }); i >= 0 {
		testenv.Missing(u.t, "it needs a node that enforces "+what+": "+unenforced[i].Why)
	}
}

func (u *user) node(name string) view.Node {
	u.t.Helper()
	return read[view.Node](u, "node", "status", name)
}

func (u *user) awaitNode(name string, state view.NodeState) {
	u.t.Helper()
	testenv.Eventually(u.t, "node "+name+" is "+string(state), func() bool { return u.node(name).State == state })
}
