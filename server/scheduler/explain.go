package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Explain says why a job's waiting instances have no place, with the same checks that refused
// them. It is empty if none waits, or if they could start now. It looks at the nodes, and never
// at the backlog.
func (o *Outlook) Explain(state *fsm.State, job *structs.Job, now structs.Time) string {
	_, obstacles := o.obstacles(state, job, now)
	return joinObstacles(job, obstacles)
}

func joinObstacles(job *structs.Job, obstacles []obstacle) string {
	causes := make([]string, len(obstacles))
	for i, o := range obstacles {
		if causes[i] = o.text; o.first.Job != 0 && o.first.Task != wholeGang {
			causes[i] = ofTask(job.Spec, o.first.Task, o.text)
		}
	}
	return strings.Join(causes, "; ")
}

// obstacles has one for the job as a whole, or else one for each task that is held back. There
// is an inquiry if any of them has a shape.
func (o *Outlook) obstacles(state *fsm.State, job *structs.Job, now structs.Time) (q *inquiry, found []obstacle) {
	if job.Closed() {
		return nil, nil
	}
	if unmet := state.Unmet(job); len(unmet) > 0 {
		return nil, []obstacle{{cause: view.CauseDependency, text: explainDependencies(state, unmet), jobs: unmet}}
	}
	examine := func(task int) {
		if q == nil {
			q = o.inquire(state, job, now)
		}
		r := q.requestOf(job, structs.Instance{Job: job.ID, Task: task})
		if next := q.examine(r); next.cause != "" {
			next.request = r
			found = append(found, next)
		}
	}
	want := lifecycle.Wants(job, now)
	if want.Gang {
		examine(wholeGang)
		return q, found
	}
	if job.Gang != nil && job.Gang.Waits() {
		cause := job.Gang.Cause
		return nil, []obstacle{{cause: view.CauseBackoff, text: pausing(state, state.Attempt(cause.Instance, cause.Attempt), cause.Outcome, want.At)}}
	}
	for i := range job.Tasks {
		if job.Tasks[i].Waiting() == 0 || !want.Alone(i) {
			continue
		}
		if want.Room <= 0 && !job.Spec.Tasks[i].Helper {
			return nil, []obstacle{{cause: view.CauseMaxParallel, text: fmt.Sprintf("it runs as many at once as max_parallel allows, %d", job.Spec.MaxParallel)}}
		}
		if pause := explainBackoff(state, job, i, now); pause != "" {
			found = append(found, obstacle{cause: view.CauseBackoff, text: ofTask(job.Spec, i, pause)})
		} else {
			examine(i)
		}
	}
	return q, found
}

func ofTask(spec *structs.JobSpec, task int, cause string) string {
	if len(spec.Tasks) == 1 {
		return cause
	}
	return "task " + spec.Tasks[task].Name + ": " + cause
}

func explainDependencies(state *fsm.State, unmet []structs.JobID) string {
	first := state.Job(unmet[0])
	cause := fmt.Sprintf("it runs after job %d (%s), which is %v", first.ID, first.Spec.Name, first.State)
	if len(unmet) > 1 {
		cause += fmt.Sprintf(", and %d more", len(unmet)-1)
	}
	return cause
}

// explainBackoff answers if all that waits of a task is pausing between attempts.
func explainBackoff(state *fsm.State, job *structs.Job, task int, now structs.Time) string {
	if len(job.Tasks[task].Fresh) > 0 {
		return ""
	}
	var next *structs.Allocation
	for previous := range state.Again(job.ID) {
		switch due := lifecycle.RetryAt(previous); {
		case previous.Task != task:
		case due <= now:
			return ""
		case next == nil || due < lifecycle.RetryAt(next):
			next = previous
		}
	}
	if next == nil {
		return ""
	}
	return pausing(state, next, next.Outcome, lifecycle.RetryAt(next))
}

func pausing(state *fsm.State, last *structs.Allocation, outcome *structs.Outcome, until structs.Time) string {
	cause := fmt.Sprintf("pausing for %v after attempt %d ended on %s as %v",
		until.Sub(outcome.At), last.Attempt, state.Ledger(last.Node).Node.Name, outcome.Reason)
	if outcome.Message != "" {
		cause += " (" + outcome.Message + ")"
	}
	return cause
}

func explainNodes(state *fsm.State, job *structs.Job, task int, ledgers iter.Seq[*structs.Ledger]) string {
	spec := &job.Spec.Tasks[task]
	shape := fit.NewShape(spec, job.Account)
	var nodes tally
	for ledger := range ledgers {
		node := ledger.Node
		switch {
		case node.Presence == structs.NodeRemoved:
		case node.Presence == structs.NodeDown:
			nodes.down++
		case node.Away:
			nodes.away++
		case !node.Open():
			nodes.draining++
		default:
			if refusal := shape.Check(shape.Match(node), ledger); refusal != fit.Fits {
				nodes.refused[refusal]++
			} else if spec.PerNode > 0 && instancesOn(state, node.ID, taskID{job.ID, task}) >= spec.PerNode {
				nodes.atLimit++
			} else {
				return ""
			}
		}
	}
	return nodes.String()
}

// tally counts nodes by why they cannot take a shape.
type tally struct {
	refused                       [fit.Refusals]int
	down, away, draining, atLimit int
}

// String lists the commonest cause first: "40 nodes lack free GPUs, 1 is down".
func (t *tally) String() string {
	type cause struct {
		nodes int
		text  string
	}
	causes := []cause{
		{t.down, "are down"}, {t.away, "are not connected"}, {t.draining, "are drained"}, {t.atLimit, "have as many of it as per_node allows"},
	}
	for refusal, nodes := range t.refused {
		causes = append(causes, cause{nodes, fit.Refusal(refusal).String()})
	}
	causes = slices.DeleteFunc(causes, func(c cause) bool { return c.nodes == 0 })
	if len(causes) == 0 {
		return "the cluster has no nodes"
	}
	slices.SortStableFunc(causes, func(a, b cause) int { return cmp.Compare(b.nodes, a.nodes) })
	parts := make([]string, len(causes))
	for i, c := range causes {
		if c.nodes == 1 {
			parts[i] = "1 node " + singular(c.text)
		} else {
			parts[i] = fmt.Sprintf("%d nodes %s", c.nodes, c.text)
		}
	}
	return strings.Join(parts, ", ")
}

// singular conjugates the verb that a cause begins with.
func singular(cause string) string {
	verb, rest, _ := strings.Cut(cause, " ")
	return cmp.Or(map[string]string{"are": "is", "have": "has", "do": "does"}[verb], verb+"s") + " " + rest
}
