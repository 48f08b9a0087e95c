package planner_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

// workload draws queues and jobs from a seed.
type workload struct {
	*cluster
	*rand.Rand
	leaves []string
}

func among[T any](w *workload, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *workload) quota() (q structs.Quota) {
	switch w.IntN(6) {
	case 0:
		q.GPUs = new(among(w, 8*gpu, 12*gpu))
	case 1:
		q.CPUs = new(40 * cpu)
	case 2:
		q.GPUModels = map[string]structs.MilliGPU{"H100": 4 * gpu}
	}
	return q
}

func (w *workload) leaf(parent, name string) structs.QueueSpec {
	w.leaves = append(w.leaves, parent+name)
	return structs.QueueSpec{
		Name: name, Weight: among(w, 1.0, 3), Guarantee: structs.Amounts{GPUs: among(w, 0, 0, 4*gpu)}, Limit: w.quota(), UserLimit: w.quota(),
		Order: among(w, structs.OrderFair, structs.OrderFIFO), Backfill: new(w.IntN(5) > 0), Preempt: new(w.IntN(3) == 0),
	}
}

func (w *workload) submitOne() {
	spec := job{
		Queue: among(w, w.leaves...), Priority: new(among(w, 10, 50, 90)),
		TimeLimit: among(w, 0, structs.Hour, 3*structs.Hour), Requeue: new(w.IntN(9) > 0),
	}
	request := task{
		Count: new(among(w, 1, 1, 3)), CPUs: among(w, cpu/2, cpu, 2*cpu, 4*cpu), Memory: structs.Bytes(1+w.IntN(4)) * structs.GiB,
		GPUs: among(w, 0, 0, gpu/2, gpu, 2*gpu, 4*gpu),
	}
	switch w.IntN(12) {
	case 0, 1:
		spec.Gang = true
	case 2:
		request.Count, request.MinCount = new(3), 2
	case 3:
		request.PerNode = 1
	case 4:
		request.Exclusive, request.GPUs = true, gpu
	case 5:
		spec.MaxParallel = 2
	}
	admitted, _ := w.admit(spec, request)
	w.apply(&fsm.SubmitJob{User: among(w, "alice", "bob"), Spec: admitted}) // one above a limit is refused
}

// checkLimits adds up the tenants, which the recount has checked.
func (w *workload) checkLimits(*fsm.Changes) {
	state := w.state()
	held := map[*structs.Queue]structs.Holdings{}
	for tenant := range state.Tenants() {
		q := state.Queues().Find(tenant.Queue)
		if limit := q.UserLimit.Exceeded(tenant.Held); limit != "" {
			w.Fatalf("%+v is above its limit of %s", tenant, limit)
		}
		for ; q != nil; q = q.Parent {
			held[q] = held[q].Plus(tenant.Held, 1)
			if limit := q.Limit.Exceeded(held[q]); limit != "" {
				w.Fatalf("queue %s holds %+v, above its limit of %s", q.Path, held[q], limit)
			}
		}
	}
}

// tick lets some time pass, and some jobs succeed. It reports whether anything was live.
func (w *workload) tick() bool {
	w.pass(among(w, structs.Second, 10*structs.Minute))
	live := w.live()
	for _, alloc := range live {
		if w.IntN(6) == 0 {
			w.endOne(alloc, structs.ReasonExit, 0)
		}
	}
	if w.plan(); w.IntN(2) == 0 {
		w.reap()
	}
	return len(live) > 0
}

// Each plan is recounted, which holds promises 2 and 3. No limit is ever passed, the state never
// has to refuse a placement, preemption does not loop, and in the end all that could run has.
func TestPromisesAndLimitsHoldInAnyQueues(t *testing.T) {
	for seed := range *seeds {
		workers := []int{1, 8}[seed%2]
		t.Run(fmt.Sprintf("seed=%d,workers=%d", seed, workers), func(t *testing.T) {
			w := &workload{cluster: newCluster(t, workers), Rand: rand.New(rand.NewPCG(seed, 0))}
			w.addUser("bob")
			w.do(&fsm.ApplyQueues{Queues: []structs.QueueSpec{
				w.leaf("", "a"), w.leaf("", "b"), {Name: "c", Limit: w.quota(), Queues: []structs.QueueSpec{w.leaf("c/", "x"), w.leaf("c/", "y")}},
			}})
			w.addNodes(3, 16, 4, "H100")
			w.addNodes(3, 16, 4, "A10")
			if workers > 1 { // enough nodes and work for them to take part
				w.addNodes(256, 1, 0, "")
				for i := range 150 {
					w.submit(job{Queue: "a"}, task{Memory: structs.Bytes(1+i%3) * structs.GiB})
				}
			}
			w.observe = w.checkLimits
			for range 25 {
				for range w.IntN(8) {
					w.submitOne()
				}
				if w.tick(); w.IntN(10) == 0 {
					w.failOver(workers)
				}
			}
			for ticks, quiet := 0, 0; quiet < 3; ticks++ {
				if quiet++; w.tick() {
					quiet = 0
				}
				if ticks > 2000 {
					t.Fatal("the cluster never comes to rest")
				}
			}
			w.checkRest()
		})
	}
}

func (w *workload) checkRest() {
	state := w.state()
	for job := range state.UnfinishedJobs(fsm.Newest) {
		// Which GPUs or how much of a node it would get is not known when it is submitted.
		task, q := job.Spec.Tasks[0], state.Queues().Find(job.Spec.Queue)
		if len(q.Limit.GPUModels)+len(q.UserLimit.GPUModels)+len(q.Parent.Limit.GPUModels) == 0 || task.Quorum() == 1 {
			w.Fatalf("job %d never ran: %+v of %+v in %+v", job.ID, job.Tasks, job.Spec, q.QueueSpec)
		}
	}
	for hold := range state.Holds() {
		w.Fatalf("%+v is still held", hold)
	}
	if w.refused > 0 {
		w.Fatalf("the state refused %d placements", w.refused)
	}
}
