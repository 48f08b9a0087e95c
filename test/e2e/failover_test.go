package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/muster/muster/test/rig"
	"github.com/muster/muster/test/testenv"
)

// One node's CPU goes to the pinned task, and the other's to four of the shared
// ones. The last two must wait for a place.
const failoverJob = `
job "failover" {
  task "pinned" {
    command = ["sh", "task.sh", "0"]
    cpus    = 1
    memory  = "64MiB"
  }
  task "shared" {
    count   = 6
    command = ["sh", "task.sh", "1${MUSTER_INDEX}"]
    cpus    = 0.25
    memory  = "64MiB"
  }
}`

const failoverTask = `
me=$MUSTER_TASK.$MUSTER_INDEX
grep Cpus_allowed_list /proc/$$/status | cut -f2 >$me.cpus
echo $$ >>$me.starts
echo before
while [ -e $me.hold ]; do sleep 0.2; done
echo after
exit $1`

func TestTasksRunOnceThroughTheLossOfTheLeaderAndAClient(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	clients := c.addTwoNodes(t)
	leader, err := c.Leader(bounded(t))
	check(t, err)

	u := c.admin(t)
	u.write("task.sh", failoverTask)
	instances := []string{"pinned.0", "shared.0", "shared.1", "shared.2", "shared.3", "shared.4", "shared.5"}
	for _, instance := range instances {
		u.write(instance+".hold", "")
	}
	job := u.through(c, leader).submitFile(failoverJob)

	running := u.awaitRunning(job, 5)
	for _, allocation := range running {
		instance := fmt.Sprintf("%s.%d", allocation.Task, allocation.Index)
		u.awaitPID(instance + ".starts")
		if own, shown := u.words(instance + ".cpus")[0], allocation.CPUs.String(); own != shown || allocation.CPUs.Len() != 1 {
			t.Errorf("%s may run on CPUs %s, and status shows %s; it should be its node's one CPU", instance, own, shown)
		}
	}

	// One task ends while there is no leader, and the next leader fills its place.
	leader.Kill()
	u.remove("shared.0.hold")
	u.awaitPID("shared.4.starts")

	// Another ends while its client is dead, and the rest outlive that client.
	client := clients[running[1].Node]
	client.Kill()
	pid := u.awaitPID("shared.1.starts")
	u.remove("shared.1.hold")
	testenv.Eventually(t, "shared.1 has ended", func() bool { return !alive(pid) })
	check(t, client.Start())
	u.awaitPID("shared.5.starts")

	for _, instance := range slices.Concat(instances[:1], instances[3:]) {
		u.remove(instance + ".hold")
	}
	u.expect(10, "wait", job)
	u.expectStory(job, "job failed",
		"pinned.0#1 succeeded exit 0",
		"shared.0#1 failed exit 10", "shared.1#1 failed exit 11", "shared.2#1 failed exit 12",
		"shared.3#1 failed exit 13", "shared.4#1 failed exit 14", "shared.5#1 failed exit 15")
	for _, instance := range instances {
		if starts := u.words(instance + ".starts"); len(starts) != 1 {
			t.Errorf("%s started %d times", instance, len(starts))
		}
	}
	for index := range 3 {
		expectText(t, "the log", u.muster("logs", job, "--task", "shared", "--index", strconv.Itoa(index)), "before\n", "after")
	}

	check(t, leader.Start())
	check(t, c.AwaitServers(bounded(t)))
	u.muster("cluster", "check")
}

// through returns the same user, knowing only of one server that is not the leader.
func (u *user) through(c cluster, leader *rig.Server) *user {
	u.t.Helper()
	config := c.Admin
	follower := slices.IndexFunc(c.Servers, func(server *rig.Server) bool { return server != leader })
	config.Servers = []string{c.Servers[follower].Address}
	check(u.t, config.Save(u.path("follower.json")))
	return &user{t: u.t, dir: u.dir, config: u.path("follower.json")}
}
