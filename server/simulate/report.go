package simulate

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/muster/muster/structs"
)

// Report sums up a replay.
type Report struct {
	Nodes int `json:"nodes"`
	// Seconds is from the first arrival until the last job came, started or went.
	Seconds     float64       `json:"seconds"`
	Jobs        Fates         `json:"jobs"`
	Utilization []Utilization `json:"utilization"`

	// Resource is what hours and shares count: "gpus", or "cpus" in a cluster with no GPU.
	Resource string  `json:"resource"`
	All      Group   `json:"all"`
	Queues   []Group `json:"queues"`
	Users    []Group `json:"users"` // once for each queue that they use
	Sizes    []Group `json:"sizes"`

	Obstacles []Obstacle `json:"obstacles"` // the commonest first
}

// Fates counts the jobs by how the replay left them.
type Fates struct {
	Total     int `json:"total"`
	Succeeded int `json:"succeeded"`
	TimedOut  int `json:"timed_out"`
	Running   int `json:"running"`
	Waiting   int `json:"waiting"`
	Refused   int `json:"refused"`
	Dropped   int `json:"dropped"`
}

// Utilization is the part of one resource that was held, from 0 to 1.
type Utilization struct {
	Resource string  `json:"resource"`
	Capacity string  `json:"capacity"`
	Mean     float64 `json:"mean"`
	AtEnd    float64 `json:"at_end"`
}

// Group is some of the jobs that were accepted.
type Group struct {
	Queue string `json:"queue,omitempty"`
	User  string `json:"user,omitempty"`
	Size  string `json:"size,omitempty"`

	Jobs    int   `json:"jobs"`
	Started int   `json:"started"`
	Wait    Waits `json:"wait_seconds"`
	// Hours is what they held, and LostHours the part of it in attempts that were preempted.
	Hours       float64   `json:"hours"`
	LostHours   float64   `json:"lost_hours"`
	Preemptions int       `json:"preemptions"`
	Fairness    *Fairness `json:"fairness,omitempty"` // of a queue or user whose work ever waited
}

// Waits is, of the jobs that started, all their time in the queue: after preemptions too.
type Waits struct {
	Mean   float64 `json:"mean"`
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	Max    float64 `json:"max"`
}

// Fairness compares what was held with what was due, as means over the time that work waited.
type Fairness struct {
	Weight            float64 `json:"weight"`
	Guarantee         float64 `json:"guarantee"`
	BackloggedSeconds float64 `json:"backlogged_seconds"`
	Held              float64 `json:"held"`
	Due               float64 `json:"due"`
	// BelowGuaranteeSeconds is how long it held less than its guarantee, and wanted more.
	BelowGuaranteeSeconds float64 `json:"below_guarantee_seconds"`
}

// Obstacle is one reason that jobs were refused, dropped or left waiting.
type Obstacle struct {
	Fate    string `json:"fate"`
	Reason  string `json:"reason"`
	Jobs    int    `json:"jobs"`
	Example string `json:"example"` // the first one's name
}

// Report sums up the replay.
func (r *Replay) Report() *Report {
	var count [fates]int
	for i := range r.records {
		count[r.records[i].fate]++
	}
	report := &Report{
		Nodes: len(r.nodes), Resource: r.shares.resource.String(), Obstacles: r.obstacles(),
		Jobs: Fates{len(r.records), count[succeeded], count[timedOut], count[running], count[waiting], count[refused], count[dropped]},
	}
	if len(r.records) > 0 {
		report.Seconds = r.last.Sub(zero.Add(r.records[0].Submit)).Std().Seconds()
	}
	report.Utilization = r.utilization(report.Seconds)
	r.group(report)
	return report
}

func (r *Replay) utilization(span float64) (all []Utilization) {
	var overTime, atEnd [structs.Resources]float64
	for i := range r.runs {
		run := &r.runs[i]
		seconds := cmp.Or(run.end, r.last).Sub(run.Created).Std().Seconds()
		for resource, held := range run.Grant.Amounts().Vector() {
			if overTime[resource] += float64(held) * seconds; run.end == 0 {
				atEnd[resource] += float64(held)
			}
		}
	}
	for _, resource := range []structs.Resource{structs.ResourceGPUs, structs.ResourceCPUs, structs.ResourceMemory} {
		capacity := r.capacity.Vector()[resource]
		if capacity == 0 {
			continue
		}
		u := Utilization{Resource: resource.String(), Capacity: resource.Format(capacity), AtEnd: atEnd[resource] / float64(capacity)}
		if u.Mean = u.AtEnd; span > 0 {
			u.Mean = overTime[resource] / float64(capacity) / span
		}
		all = append(all, u)
	}
	return all
}

func (r *Replay) obstacles() []Obstacle {
	all, positions := []Obstacle{}, map[Obstacle]int{}
	names := [fates]string{waiting: "waiting", refused: "refused", dropped: "dropped"}
	for _, job := range r.records {
		kind := Obstacle{Fate: names[job.fate], Reason: job.why}
		if kind.Fate == "" {
			continue
		}
		if _, known := positions[kind]; !known {
			positions[kind], all = len(all), append(all, Obstacle{Fate: kind.Fate, Reason: kind.Reason, Example: job.Name})
		}
		all[positions[kind]].Jobs++
	}
	slices.SortStableFunc(all, func(a, b Obstacle) int { return b.Jobs - a.Jobs })
	return all
}

// thousandths is how many of a resource's units make one GPU or CPU.
const thousandths = 1000

// group fills in the report's groups. A queue's includes those below it.
func (r *Replay) group(report *Report) {
	byAccount, bySize := map[*account][]*record{}, make([][]*record, len(sizeNames))
	for _, job := range r.accepted {
		for a := job.account; a != r.shares.root; a = a.parent {
			byAccount[a] = append(byAccount[a], job)
		}
		size := sizeOf(job.need.Vector()[r.shares.resource])
		bySize[size] = append(bySize[size], job)
	}
	report.All, report.Queues, report.Users, report.Sizes = r.sumUp(r.accepted), []Group{}, []Group{}, []Group{}
	byName := func(a, b *account) int {
		return cmp.Or(cmp.Compare(a.queue.Path, b.queue.Path), cmp.Compare(a.user, b.user))
	}
	for _, a := range slices.SortedFunc(maps.Keys(byAccount), byName) {
		g := r.sumUp(byAccount[a])
		if g.Queue, g.User, g.Fairness = a.queue.Path, a.user, a.fairness(); a.user == "" {
			report.Queues = append(report.Queues, g)
		} else {
			report.Users = append(report.Users, g)
		}
	}
	for size, jobs := range bySize {
		if g := r.sumUp(jobs); g.Jobs > 0 {
			g.Size = sizeNames[size]
			report.Sizes = append(report.Sizes, g)
		}
	}
}

func (r *Replay) sumUp(jobs []*record) Group {
	g := Group{Jobs: len(jobs)}
	var waits []float64
	for _, job := range jobs {
		size, ran := float64(job.need.Vector()[r.shares.resource])/thousandths, job.ran
		if job.fate == running {
			ran += r.last.Sub(job.since)
		}
		g.Hours += size * ran.Std().Hours()
		g.LostHours += size * job.lost.Std().Hours()
		g.Preemptions += job.preemptions
		if job.started {
			waits = append(waits, job.waited.Std().Seconds())
			g.Wait.Mean += job.waited.Std().Seconds()
		}
	}
	if g.Started = len(waits); g.Started > 0 {
		slices.Sort(waits)
		percentile := func(p int) float64 { return waits[(len(waits)*p+99)/100-1] }
		g.Wait = Waits{g.Wait.Mean / float64(g.Started), percentile(50), percentile(95), percentile(100)}
	}
	return g
}

func (a *account) fairness() *Fairness {
	if a.backlogged == 0 {
		return nil
	}
	return &Fairness{
		Weight: a.weight, Guarantee: a.guarantee / thousandths, BackloggedSeconds: a.backlogged, BelowGuaranteeSeconds: a.belowGuarantee,
		Held: a.heldSum / a.backlogged / thousandths, Due: a.dueSum / a.backlogged / thousandths,
	}
}

// sizeNames are the classes of job by how much they need in all.
var sizeNames = []string{"0", "under 1", "1", "2-3", "4-7", "8-15", "16 or more"}

func sizeOf(amount int64) int {
	if amount == 0 {
		return 0
	}
	return min(1+bits.Len64(uint64(amount/thousandths)), len(sizeNames)-1)
}
