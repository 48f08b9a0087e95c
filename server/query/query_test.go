package query

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/auth"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// world has the users root, alice and bob, and node 1 with 4 CPUs and 2 GPUs.
type world struct {
	t       *testing.T
	machine *fsm.Machine
}

func newWorld(t *testing.T) world {
	w := world{t, fsm.New()}
	for _, name := range []string{"root", "alice", "bob"} {
		op, _ := auth.Issuer{}.AddUser(structs.User{Name: name, Admin: name == "root"})
		w.apply(op)
	}
	cpus := structs.NewCPUSet(0, 1, 2, 3)
	w.apply(&fsm.RegisterNode{Agent: "a", Profile: structs.NodeProfile{
		Name: "n1", Ports: structs.Range{First: 1, Last: 9},
		Hardware: structs.Hardware{
			CPUs: cpus, Cores: []structs.Core{{CPUs: cpus}}, NUMA: []structs.NUMANode{{CPUs: cpus, Memory: 8 * structs.GiB}},
			GPUs: []structs.GPU{{ID: "GPU-a"}, {ID: "GPU-b"}},
		},
	}})
	return w
}

func (w world) apply(op fsm.Op) fsm.Result {
	results, _ := w.machine.Apply(1, fsm.Command{Time: 1, Op: op})
	if results[0].Err != nil {
		w.t.Fatalf("%T: %+v", op, results[0])
	}
	return results[0]
}

func (w world) as(user string) Reader {
	state := w.machine.Snapshot()
	usage := func(structs.NodeID, structs.AllocID) (structs.Usage, bool) { return structs.Usage{Memory: 5}, true }
	return Reader{State: state, Caller: auth.Caller{User: state.User(user)}, Usage: usage}
}

func (w world) submit(user, name string) structs.JobID {
	spec := &structs.JobSpec{Name: name, Tasks: []structs.TaskSpec{{Command: structs.Command{Shell: "true"}, Memory: structs.GiB}}}
	if err := spec.Normalize(); err != nil {
		w.t.Fatal(err)
	}
	return w.apply(&fsm.SubmitJob{User: user, Spec: spec}).Job
}

func (w world) place(user string, grant structs.Grant) structs.JobID {
	job := w.submit(user, "x")
	w.apply(&fsm.Plan{Placements: []fsm.Placement{{Instance: structs.Instance{Job: job}, Node: 1, Grant: grant}}})
	return job
}

func (w world) finish(job structs.JobID, reason structs.Reason, code int) {
	alloc := w.machine.Snapshot().Attempt(structs.Instance{Job: job}, 0)
	w.apply(&fsm.Report{Node: 1, Statuses: []structs.AllocStatus{{ID: alloc.ID, Outcome: structs.NewOutcome(reason, &code, "why", 1)}}})
}

func (w world) expect(shown any, parts ...string) {
	w.t.Helper()
	text, err := json.Marshal(shown)
	for _, part := range parts {
		if err != nil || !strings.Contains(string(text), part) {
			w.t.Errorf("%s lacks %s (%v)", text, part, err)
		}
	}
}

func TestJobsAreFilteredAndPaged(t *testing.T) {
	w := newWorld(t)
	for id := 1; id <= 12; id++ {
		if job := w.submit([]string{"alice", "bob"}[id%2], fmt.Sprint("n", id%3)); id <= 8 {
			w.apply(&fsm.StopJob{Job: job})
		}
	}
	pending := []structs.JobState{structs.JobPending}
	for _, test := range []struct {
		caller string
		filter JobFilter
		want   []structs.JobID
	}{
		{"alice", JobFilter{}, []structs.JobID{12, 10, 8, 6, 4, 2}},
		{"alice", JobFilter{User: "bob"}, nil},
		{"alice", JobFilter{States: pending}, []structs.JobID{12, 10}},
		{"alice", JobFilter{Name: "n0"}, []structs.JobID{12, 6}},
		{"root", JobFilter{Name: "n0"}, []structs.JobID{12, 9, 6, 3}},
		{"root", JobFilter{States: pending}, []structs.JobID{12, 11, 10, 9}},
		{"root", JobFilter{User: "bob", States: []structs.JobState{structs.JobCancelled}}, []structs.JobID{7, 5, 3, 1}},
		{"nobody", JobFilter{}, nil},
	} {
		var got []structs.JobID
		for from, more := structs.JobID(0), true; more; more = from != 0 {
			var jobs []view.Job
			jobs, from = w.as(test.caller).Jobs(test.filter, from, 2)
			w.expect(jobs, "[")
			for _, job := range jobs {
				got = append(got, job.ID)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s with %+v sees %v, want %v", test.caller, test.filter, got, test.want)
		}
	}
}

func TestAPageLooksAtABoundedNumberOfRecords(t *testing.T) {
	endless := func(yield func(*int) bool) {
		for i := 0; yield(&i); i++ {
		}
	}
	show := func(i *int) int { return *i }
	if views, next := page(endless, 2, func(*int) bool { return true }, show); !slices.Equal(views, []int{0, 1}) || *next != 2 {
		t.Errorf("got %v, and next %d", views, *next)
	}
	if views, next := page(endless, 2, func(*int) bool { return false }, show); len(views) != 0 || *next != maxScan {
		t.Errorf("got %v, and next %d", views, *next)
	}
}

func TestAJobsOutcome(t *testing.T) {
	w := newWorld(t)
	for _, test := range []struct {
		reason structs.Reason
		code   int
		want   string
	}{
		{structs.ReasonExit, 0, `"state":"succeeded","exit_code":0,"reason":"exit","counts"`},
		{structs.ReasonOutOfMemory, 137, `"state":"failed","exit_code":137,"reason":"out_of_memory","message":"why"`},
		{structs.ReasonCancelled, 143, `"state":"cancelled","exit_code":null,"reason":"cancelled","counts"`},
		{structs.ReasonNodeLost, 137, `"state":"pending","exit_code":null,"reason":"","counts":{"pending":1`},
	} {
		job := w.place("alice", structs.Grant{Share: 1})
		w.finish(job, test.reason, test.code)
		w.expect(NewJob(w.machine.Snapshot().Job(job)), test.want)
	}
}

func TestANodeShowsWhatIsHeldButNotWhose(t *testing.T) {
	w := newWorld(t)
	share := w.place("alice", structs.Grant{Share: 500})
	w.place("bob", structs.Grant{
		CPUs: structs.NewCPUSet(0), Memory: []structs.NUMAMemory{{Bytes: 1024}},
		GPUs: []structs.GPUShare{{ID: "GPU-a", Share: 250}, {ID: "GPU-b", Share: 1000}},
	})
	w.apply(&fsm.DrainNode{Node: 1, Drain: structs.Drain{GPU: "GPU-b"}})

	alice, root := w.as("alice"), w.as("root")
	node := alice.Node(alice.State.Ledger(1))
	w.expect(node, `"cpus_held":1.5`, `"memory_held_bytes":1024`, `"state":"ready","held":0.25`, `"state":"draining","held":1`, `"live_allocations":2`)
	if all := root.Node(root.State.Ledger(1)).Allocations; len(node.Allocations) != 1 || len(all) != 2 {
		t.Fatalf("alice sees %d allocations and an admin %d, want 1 and 2", len(node.Allocations), len(all))
	}
	w.expect(node.Allocations[0], `"cpus":"1-3","cpu_share":0.5,"numa":[]`, `"gpus":[]`, `"memory_bytes":5`)

	w.finish(share, structs.ReasonExit, 0)
	alice = w.as("alice")
	finished, _ := alice.Allocations(alice.State.Job(share), AllocationFilter{}, Position{}, 1)
	w.expect(finished, `"cpus":""`, `"exit_code":0`)
	w.expect(alice.Cluster("", nil), `"servers":[],"nodes":{"ready":1}`, `"live":1,"placed_total":2`)
}
