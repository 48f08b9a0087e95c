package consensus

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/identity"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

func TestWritesSurviveTheLeader(t *testing.T) {
	c := newCluster(t, 3, 0)
	c.write("alice")
	old, _ := c.leader()
	c.crash(old)
	c.write("bob")
	c.awaitUsers("alice", "bob")

	testenv.Eventually(t, "the old leader keeps its seat, as unhealthy", func() bool {
		leader, _ := c.leader()
		return slices.ContainsFunc(leader.Members(), func(m view.Server) bool { return m.Name == old.config.Name && m.Voter && !m.Healthy })
	})
	if check := c.check(); check.OK {
		t.Errorf("a check passed with a server down: %+v", check)
	}

	c.start(old)
	c.awaitUsers("alice", "bob")
	c.awaitVoters(3)
	if check := c.check(); !check.OK || len(check.Replicas) != 3 {
		t.Errorf("check: %+v", check)
	}
}

func TestARestartDoesNotNeedTheFounder(t *testing.T) {
	c := newCluster(t, 3, 0)
	c.write("alice")
	for _, s := range c.servers {
		c.stop(s)
	}
	c.start(c.servers[1])
	c.start(c.servers[2])
	c.awaitUsers("alice")
	c.write("bob")

	// The founder comes back at another address, and founds nothing.
	c.servers[0].config.Address = newAddress()
	c.start(c.servers[0])
	c.awaitUsers("alice", "bob")
	testenv.Eventually(t, "Raft has the new address", func() bool {
		seat, _ := c.servers[1].seat(c.servers[0].id)
		return string(seat.Address) == c.servers[0].config.Address
	})
}

func TestANewServerGetsASnapshot(t *testing.T) {
	c := newCluster(t, 1, 16*entryOverhead)
	first := c.servers[0]
	var users []string
	for must(first.store.logs.FirstIndex()) == 1 {
		users = append(users, fmt.Sprint("u", len(users)))
		c.write(users[len(users)-1])
	}
	second := c.add("")
	c.awaitVoters(2)
	c.awaitUsers(users...)
	if must(second.store.logs.FirstIndex()) == 1 || len(must(second.store.snapshots.List())) == 0 {
		t.Error("the new server replayed the whole log")
	}

	c.stop(first)
	c.start(first)
	if first.Feed().State().User(users[0]) == nil {
		t.Error("a restart did not begin with the snapshot")
	}
	if check := c.check(); !check.OK {
		t.Errorf("check: %+v", check)
	}
}

func TestAReplacementTakesADeadServersSeat(t *testing.T) {
	for _, place := range []string{"same address", "new address"} {
		t.Run(place, func(t *testing.T) {
			c := newCluster(t, 3, 0)
			c.write("alice")
			dead := c.follower()
			c.crash(dead)
			address := ""
			if place == "same address" {
				address = dead.config.Address
			}
			replacement := c.add(address)
			testenv.Eventually(t, "the seat changes hands", func() bool {
				_, kept := replacement.seat(raft.ServerID(dead.config.Identity.ID))
				_, taken := replacement.seat(replacement.id)
				return taken && !kept
			})
			c.awaitVoters(3)
			c.awaitUsers("alice")
		})
	}
}

func TestCheckFindsAReplicaThatDiffers(t *testing.T) {
	c := newCluster(t, 3, 0)
	c.write("alice")
	c.awaitUsers("alice")
	odd := c.follower()
	c.stop(odd)
	tamper(t, odd, func(entry *raft.Log) {
		entry.Data = []byte(strings.ReplaceAll(string(entry.Data), "alice", "alica"))
	})
	c.start(odd)
	c.awaitVoters(3)
	check := c.check()
	if check.OK || !strings.Contains(fmt.Sprint(check.Replicas), "differs") {
		t.Errorf("check: %+v", check)
	}
}

// tamper rewrites the commands in the log of a server that is down.
func tamper(t *testing.T, s *server, edit func(*raft.Log)) {
	stored := must(openStore(s.config.Dir, libraryLogger(s.config.Logger)))
	defer stored.close() //nolint:errcheck // each write was synced
	for index := must(stored.logs.FirstIndex()); index <= must(stored.logs.LastIndex()); index++ {
		entry := new(raft.Log)
		err := stored.logs.GetLog(index, entry)
		if err == nil && entry.Type == raft.LogCommand {
			edit(entry)
			err = stored.logs.StoreLog(entry)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

var tooNew = fmt.Sprintf("the replicated state has format version %d", format.State.Newest+1)

func TestAnEntryThatIsTooNewHaltsTheServer(t *testing.T) {
	node, term := alone(t)
	node.raft.Apply(entryHeader(format.State.Newest+1, term.number), 0)
	later := node.raft.Apply(must(fsm.AppendCommand(entryHeader(1, term.number), addUser("later"))), 0)
	<-node.Halted()
	if !strings.Contains(node.Err().Error(), tooNew) {
		t.Errorf("it halted with %q", node.Err())
	}
	if later.Error() != nil || node.Feed().State().User("later") != nil {
		t.Error("it went on past the entry")
	}
	if node.snapshot() == nil {
		t.Error("it saved a snapshot that lacks the entry")
	}
}

func TestASnapshotThatIsTooNewStopsTheStart(t *testing.T) {
	c := newCluster(t, 1, 0)
	s := c.servers[0]
	_, addresses := raft.NewInmemTransport("")
	sink := must(s.store.snapshots.Create(raft.SnapshotVersionMax, 100, 1, raft.Configuration{Servers: s.seats()}, 1, addresses))
	must(sink.Write([]byte{byte(format.State.Newest + 1)}))
	if err := sink.Close(); err != nil {
		t.Fatal(err)
	}
	c.stop(s)
	if err := s.open(); err == nil || !strings.Contains(err.Error(), tooNew) {
		t.Errorf("it started with %v", err)
	}
}

func TestAdmit(t *testing.T) {
	c := newCluster(t, 1, 0)
	for want, request := range map[string]identity.JoinServerRequest{
		"":                       {Name: "s2", Address: "127.0.0.1:7400", Format: 1},
		"upgrade it":             {Name: "s2", Address: "127.0.0.1:7400", Format: 0},
		"already named s1":       {Name: "s1", Address: "127.0.0.1:7400", Format: 1},
		"not a valid name":       {Name: "a b", Address: "127.0.0.1:7400", Format: 1},
		"not a server's address": {Name: "s2", Address: "127.0.0.1:65535", Format: 1},
	} {
		request.Claim = identity.NewClaim()
		if err := c.servers[0].Admit(request); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: got %v, want %q", request, err, want)
		}
	}
}
