package lifecycle

import (
	"math"

	"github.com/muster/muster/structs"
)

// Want is which of a job's waiting instances may start now.
type Want struct {
	Gang bool // its gang, as a whole
	// Room is how many more may be live, helpers apart.
	Room int
	// At is when the answer will change by itself, or zero.
	At structs.Time

	alone uint64 // a bit for each task
}

// Unlimited is the Room of a job with no max_parallel.
const Unlimited = math.MaxInt

// Alone reports whether a task's instances may start one by one.
func (w Want) Alone(task int) bool { return w.alone&(1<<task) != 0 }

// Wants holds back what would be of no use yet: all of a job until those that it runs
// after have succeeded, the rest until the leader has ports to tell them, and helpers
// until there is something to help.
func Wants(job *structs.Job, now structs.Time) Want {
	spec, want := job.Spec, Want{Room: Unlimited}
	if job.Closed() || job.Blockers > 0 {
		return want
	}
	if spec.MaxParallel > 0 {
		want.Room = spec.MaxParallel - job.Live()
	}
	gang := job.Gang
	if gang != nil && gang.Waits() {
		if at := GangRetryAt(gang); at > now {
			want.At = at
		} else {
			want.Gang = true
		}
	}
	awaited := awaitedLeader(job)
	for i := range spec.Tasks {
		var may bool
		switch {
		case spec.Tasks[i].Helper:
			may = awaited < 0 && (job.Live() > 0 || job.Started != 0)
		case gang != nil:
			may = !gang.Waits() && !gang.Collapsing
		default:
			may = awaited < 0 || awaited == i
		}
		if may {
			want.alone |= 1 << i
		}
	}
	return want
}

// awaitedLeader finds a leader task that has ports and has never had a place, or
// returns -1.
func awaitedLeader(job *structs.Job) int {
	leader, led := job.Spec.Leader(job.ID)
	if led && len(job.Spec.Tasks[leader.Task].Ports) > 0 && job.Tasks[leader.Task].Fresh.Contains(leader.Index) {
		return leader.Task
	}
	return -1
}
