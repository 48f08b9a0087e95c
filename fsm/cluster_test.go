package fsm

import (
	"errors"
	"fmt"
	"testing"

	"github.com/muster/muster/structs"
)

// cluster is a machine with one user, alice, and one node of two CPUs and two GPUs.
// It recounts after every command.
type cluster struct {
	*testing.T
	*Machine
	time    structs.Time
	changes *Changes
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, Machine: New(), time: structs.Time(100 * structs.Day)}
	c.must(&Init{
		Cluster: structs.Cluster{Epoch: 1, NodeLease: structs.Minute},
		Admin:   AddUser{User: structs.User{Name: "alice", Account: "alice", Admin: true}},
	})
	c.must(&RegisterNode{Agent: "a1", Profile: profile()})
	return c
}

func profile() structs.NodeProfile {
	cpus := structs.NewCPUSet(0, 1)
	return structs.NodeProfile{Name: "n1", Ports: structs.DefaultPorts, Hardware: structs.Hardware{
		CPUs: cpus, Cores: []structs.Core{{CPUs: cpus}},
		NUMA: []structs.NUMANode{{CPUs: cpus, Memory: 4 * structs.GiB}},
		GPUs: []structs.GPU{{ID: "GPU-a"}, {ID: "GPU-b"}},
	}}
}

func (c *cluster) keyed(key Key, op Op) Result {
	c.Helper()
	entry, err := AppendCommand(nil, Command{Time: c.time, Key: key, Op: op})
	commands, decodeErr := DecodeCommands(entry)
	if err = errors.Join(err, decodeErr); err != nil {
		c.Fatal(err)
	}
	var results []Result
	results, c.changes = c.Apply(c.state.Index()+1, commands...)
	if problems := c.Snapshot().Recount(); problems != nil {
		c.Fatalf("after %T: %q", op, problems)
	}
	return results[0]
}

func (c *cluster) must(op Op) Result {
	c.Helper()
	result := c.keyed(Key{}, op)
	if result.Err != nil {
		c.Fatalf("%T: %v", op, result.Err)
	}
	return result
}

func (c *cluster) refuses(kind error, op Op) {
	c.Helper()
	if err := c.keyed(Key{}, op).Err; !errors.Is(err, kind) {
		c.Fatalf("%T: got %v, want %v", op, err, kind)
	}
}

func (c *cluster) submission(count int, edit func(*structs.JobSpec)) *SubmitJob {
	spec := &structs.JobSpec{Tasks: []structs.TaskSpec{{Command: structs.Command{Shell: "x"}, Count: &count, Memory: structs.GiB}}}
	if edit != nil {
		edit(spec)
	}
	if err := spec.Normalize(); err != nil {
		c.Fatal(err)
	}
	return &SubmitJob{User: "alice", Spec: spec}
}

func (c *cluster) submit(count int, edit func(*structs.JobSpec)) structs.JobID {
	return c.must(c.submission(count, edit)).Job
}

// place returns the new allocation, or zero if the placement was refused.
func (c *cluster) place(job structs.JobID, index int, grant structs.Grant) structs.AllocID {
	c.Helper()
	c.must(&Plan{Placements: []Placement{{Instance: structs.Instance{Job: job, Index: index}, Node: 1, Grant: grant}}})
	if len(c.changes.Refused) > 0 {
		return 0
	}
	return c.changes.Allocations[0].ID
}

var sliver = structs.Grant{Share: 1}

func (c *cluster) started(id structs.AllocID) {
	c.must(&Report{Node: 1, Statuses: []structs.AllocStatus{{ID: id, Started: c.time}}})
}

func (c *cluster) ended(id structs.AllocID, reason structs.Reason, code int) {
	c.must(&Report{Node: 1, Statuses: []structs.AllocStatus{{ID: id, Started: c.time, Outcome: structs.NewOutcome(reason, &code, "", c.time)}}})
}

func (c *cluster) expect(id structs.JobID, want string) {
	c.Helper()
	job := c.state.Job(id)
	got := job.State.String()
	if job.State == structs.JobFailed {
		got += fmt.Sprintf(" by index %d: %v", job.Failure.Index, job.Failure.Outcome.Reason)
	}
	if got != want {
		c.Fatalf("job %d is %s, want %s", id, got, want)
	}
}
