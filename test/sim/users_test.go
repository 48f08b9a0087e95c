package sim

import (
	"fmt"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

const user = "alice"

// users submit jobs, and repeat each submission until it is acknowledged.
type users struct {
	admission    scheduler.Admission
	submitted    int
	acknowledged map[string]structs.JobID // by name
}

// randomQueues always has the queues a and b, with limits that any job is within.
func (w *world) randomQueues() (queues []structs.QueueSpec) {
	for _, name := range []string{"a", "b"} {
		queues = append(queues, structs.QueueSpec{
			Name: name, Guarantee: structs.Amounts{GPUs: pick(w, 0, 2*structs.WholeGPU)},
			Limit: structs.Quota{CPUs: pick(w, nil, new(40*structs.WholeCPU))},
			Order: pick(w, structs.OrderFair, structs.OrderFIFO), Backfill: new(!w.chance(4)), Preempt: new(w.chance(2)),
			ReserveAfter: new(2 * structs.Second),
		})
	}
	return queues
}

func (w *world) randomTask(name string) structs.TaskSpec {
	task := structs.TaskSpec{
		Name:    name,
		Command: structs.Command{Shell: pick(w, "true", "false", "sleep 1", "sleep 8", "sleep 25")},
		Count:   new(pick(w, 1, 1, 1, 2, 6)),
		CPUs:    pick[structs.MilliCPU](w, 250, 1000, 1000, 1500, 2000, 3000),
		Memory:  pick(w, 256*structs.MiB, structs.GiB, 5*structs.GiB),
		GPUs:    pick[structs.MilliGPU](w, 0, 0, 0, 250, 600, 1000, 2000),
		NUMA:    pick(w, structs.NUMAPrefer, structs.NUMAPrefer, structs.NUMARequire, structs.NUMAIgnore),
	}
	switch w.rand.IntN(14) {
	case 0:
		task.PerNode = 1
	case 1:
		task.Exclusive = true
	case 2:
		task.Require = map[string]string{"rack": "r1"}
	case 3:
		task.Ports = map[string]int{"http": 8000, "ui": 0}
	case 4:
		task.GPUs, task.GPUModels = structs.WholeGPU, structs.GPUModels{"H100"}
	}
	return task
}

func (w *world) submit() {
	w.users.submitted++
	spec := &structs.JobSpec{
		Name: fmt.Sprint("job", w.users.submitted), Queue: pick(w, "a", "b"), Priority: new(pick(w, 10, 50, 50, 90)),
		Retries: pick(w, 0, 0, 2), Requeue: new(!w.chance(5)), TimeLimit: pick(w, 0, 0, 5*structs.Second),
	}
	for i := range pick(w, 1, 1, 2) {
		spec.Tasks = append(spec.Tasks, w.randomTask(fmt.Sprint("task", i)))
	}
	w.complicate(spec)
	if spec.Gang || spec.Tasks[0].MinCount > 0 {
		for i := range spec.Tasks {
			spec.Tasks[i].Exclusive = false // several whole nodes could be above the queue's limit
		}
	}
	w.must(spec.Normalize())
	w.users.admission.Admit(w.quorum.state, spec, user)
	w.keepSubmitting(spec)
}

// complicate makes some jobs gangs, sweeps or steps of a pipeline.
func (w *world) complicate(spec *structs.JobSpec) {
	first := &spec.Tasks[0]
	switch w.rand.IntN(10) {
	case 0, 1:
		spec.Gang = true
	case 2:
		first.Count, first.MinCount = new(4), 2
	case 3:
		spec.MaxParallel = 2
	case 4:
		first.Count, first.Indexes = nil, structs.Ranges{{First: 3, Last: 4}, {First: 9, Last: 9}}
	}
	if w.chance(5) {
		spec.Tasks[len(spec.Tasks)-1].Leader = true
	}
	if w.chance(6) {
		spec.Tasks = append(spec.Tasks, structs.TaskSpec{Name: "board", Helper: true, CPUs: 100, Command: structs.Command{Shell: pick(w, "serve", "false")}})
	}
	if earlier := w.users.acknowledged[fmt.Sprint("job", w.rand.IntN(w.users.submitted))]; earlier != 0 && w.chance(4) {
		spec.After = []structs.JobID{earlier}
	}
}

func (w *world) updateAJob() {
	id := structs.JobID(1 + w.rand.IntN(w.users.submitted+1))
	w.request(fsm.Command{Op: &fsm.UpdateJob{Job: id, Priority: new(w.rand.IntN(100))}}, nil)
}

func (w *world) keepSubmitting(spec *structs.JobSpec) {
	if _, done := w.users.acknowledged[spec.Name]; done {
		return
	}
	command := fsm.Command{Key: fsm.NewKey(user, spec.Name, nil), Op: &fsm.SubmitJob{User: user, Spec: spec}}
	w.request(command, func(result fsm.Result) {
		w.must(result.Err)
		if w.users.acknowledged == nil {
			w.users.acknowledged = map[string]structs.JobID{}
		}
		if !w.chance(5) { // or else the answer is lost
			w.users.acknowledged[spec.Name] = result.Job
		}
	})
	w.after(structs.Second, func() { w.keepSubmitting(spec) })
}

// request proposes a command if there is a leader to take it.
func (w *world) request(command fsm.Command, done func(fsm.Result)) {
	if leader := w.quorum.leader; leader != nil {
		leader.propose(command, done)
	}
}

func (w *world) stopAJob() {
	id := structs.JobID(1 + w.rand.IntN(w.users.submitted+1))
	w.tell("job %d is stopped", id)
	w.request(fsm.Command{Op: &fsm.StopJob{Job: id}}, nil)
}
