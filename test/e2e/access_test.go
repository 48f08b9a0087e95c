package e2e

import (
	"strings"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// anotherUser has an account of her own, and sees nothing of the admin's work.
func anotherUser(admin *user) {
	t := admin.t
	testenv.Root(t)
	private := admin.submitTicker("--name", "private")
	admin.awaitTick()

	token := admin.muster("user", "add", "alice", "--unix", "nobody")
	alice := newUser(t, admin.path("alice.json"))
	if o := alice.pipe(token+"\n", "login"); o.code != 0 {
		t.Fatalf("login: %v", o)
	}

	identity := alice.muster(small("--name", "hers", "--", "sh", "-c", "id -un; grep CapEff /proc/self/status")...)
	if got := strings.Join(strings.Fields(identity), " "); got != "nobody CapEff: 0000000000000000" {
		t.Errorf("her task should run as nobody, with no capabilities: %s", got)
	}
	denied := alice.expect(1, small("--name", "hers", "--env", "LC_ALL=C", "--", "cat", admin.config)...)
	expectText(t, "reading the admin's token", denied.stderr, "Permission denied")

	if jobs := read[[]view.Job](alice, "jobs"); len(jobs) != 2 || jobs[0].Name != "hers" || jobs[1].Name != "hers" {
		t.Errorf("she should see only her own two jobs: %+v", jobs)
	}
	if others := alice.node("n1").Allocations; len(others) > 0 {
		t.Errorf("the node shows her other users' allocations: %+v", others)
	}
	for _, command := range [][]string{
		{"status", private}, {"status", "private"}, {"logs", private}, {"wait", private}, {"stop", private},
		{"node", "drain", "n1"}, {"user", "add", "mallory"}, {"token", "join", "client"},
	} {
		if o := alice.expect(exitMuster, command...); o.stdout != "" {
			t.Errorf("muster %q was refused, and still printed: %v", command, o)
		}
	}

	admin.remove("hold")
	admin.muster("wait", private)
}
