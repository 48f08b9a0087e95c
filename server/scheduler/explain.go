package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/lifecycle"
	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

// Explain says why a job's waiting instances have no place, with the same checks
// that refused them. It is empty if none waits, or if there is room and they are
// about to be placed.
func Explain(state *fsm.State, job *structs.Job, now structs.Time) string {
	if job.Closed() {
		return ""
	}
	if unmet := state.Unmet(job); len(unmet) > 0 {
		return explainDependencies(state, unmet)
	}
	want := lifecycle.Wants(job, now)
	if job.Gang != nil && job.Gang.Waits() {
		return explainGang(state, job, want)
	}
	var causes []string
	for i := range job.Tasks {
		var cause string
		switch {
		case job.Tasks[i].Waiting() == 0 || !want.Alone(i):
		case want.Room <= 0 && !job.Spec.Tasks[i].Helper:
			return fmt.Sprintf("it runs as many at once as max_parallel allows, %d", job.Spec.MaxParallel)
		default:
			cause = cmp.Or(explainBackoff(state, job, i, now), explainNodes(state, job, i))
		}
		if cause != "" {
			causes = append(causes, ofTask(job.Spec, i, cause))
		}
	}
	return strings.Join(causes, "; ")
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

func explainGang(state *fsm.State, job *structs.Job, want lifecycle.Want) string {
	if cause := job.Gang.Cause; !want.Gang {
		return pausing(state, state.Attempt(cause.Instance, cause.Attempt), cause.Outcome, want.At)
	}
	shortfall := gangShortfall(job.Spec, job.Account, state.Ledgers(0))
	if shortfall == "" {
		return ""
	}
	for i := range job.Tasks {
		if cause := explainNodes(state, job, i); cause != "" && job.Spec.IsMember(i) && job.Tasks[i].Count > 0 {
			return ofTask(job.Spec, i, cause)
		}
	}
	return shortfall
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

func explainNodes(state *fsm.State, job *structs.Job, task int) string {
	spec := &job.Spec.Tasks[task]
	shape := fit.NewShape(spec, job.Account)
	var nodes tally
	for ledger := range state.Ledgers(0) {
		node := ledger.Node
		switch {
		case node.Presence == structs.NodeRemoved:
		case node.Presence == structs.NodeDown:
			nodes.down++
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
	refused                 [fit.Refusals]int
	down, draining, atLimit int
}

// String lists the commonest cause first: "40 nodes lack free GPUs, 1 is down".
func (t *tally) String() string {
	type cause struct {
		nodes int
		text  string
	}
	causes := []cause{{t.down, "are down"}, {t.draining, "are drained"}, {t.atLimit, "have as many of it as per_node allows"}}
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
