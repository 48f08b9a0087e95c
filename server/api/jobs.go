package api

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func submitJob(x *exchange, spec *structs.JobSpec) error { return x.submit(x.Caller.User, spec, nil) }

// submit adds a job of user's, and answers with its id, and with remarks after the
// notices of its admission.
func (x *exchange) submit(user *structs.User, spec *structs.JobSpec, remarks []string) error {
	mustFit := x.parameters.flag("must_fit")
	if x.parameters.err != nil {
		return x.parameters.err
	}
	notices, unplaceable, err := x.admit(user, spec)
	if err != nil {
		return err
	}
	if err := x.checkUpload(user.Name, spec); err != nil {
		return err
	}
	if unplaceable && mustFit && !x.repeated() {
		return problem(http.StatusUnprocessableEntity, "%s", strings.Join(notices, "; "))
	}
	result, err := x.propose(&fsm.SubmitJob{User: user.Name, Spec: spec})
	if err != nil {
		return err
	}
	return x.reply(http.StatusCreated, view.Submitted{ID: result.Job, Notices: append(notices, remarks...), Unplaceable: unplaceable})
}

// admit checks and completes a job that is to be submitted, or planned.
func (x *exchange) admit(user *structs.User, spec *structs.JobSpec) (notices []string, unplaceable bool, err error) {
	if err := spec.Normalize(); err != nil {
		return nil, false, err
	}
	for _, id := range spec.After {
		if _, err := x.FindJob(fmt.Sprint(id)); err != nil && !x.repeated() {
			return nil, false, fmt.Errorf("after: %w", err)
		}
	}
	notices, unplaceable = x.api.admission.Admit(x.State, spec, user.Account)
	return append(notices, x.timeLimitNotice(spec)...), unplaceable, nil
}

func listJobs(x *exchange) error {
	p := &x.parameters
	filter := query.JobFilter{User: p.text("user"), Name: p.text("name"), States: states[structs.JobState](p)}
	from, limit := structs.JobID(p.number("from", math.MaxInt64)), p.limit()
	if p.err != nil {
		return p.err
	}
	jobs, next := x.Jobs(filter, from, limit)
	return x.replyPage(jobs, "/v1/jobs", cursor(next))
}

// cursor spells where a page starts, or nothing for none.
func cursor[ID structs.JobID | structs.NodeID](next ID) string {
	if next == 0 {
		return ""
	}
	return fmt.Sprint(next)
}

func (x *exchange) job() (*structs.Job, error) { return x.FindJob(x.r.PathValue("job")) }

func jobPath(job *structs.Job) string { return fmt.Sprintf("/v1/jobs/%d", job.ID) }

// longestWait ends a ?wait=true before a proxy would take it for dead.
const longestWait = 50 * time.Second

func getJob(x *exchange) error {
	wait := x.parameters.flag("wait")
	if x.parameters.err != nil {
		return x.parameters.err
	}
	job, err := x.job()
	if err == nil && wait {
		ctx, cancel := x.whileLeading()
		defer cancel()
		limited, cancelLimit := context.WithTimeout(ctx, longestWait)
		defer cancelLimit()
		job, err = x.awaitJob(limited, job, func(*structs.Job) bool { return false })
		if limited.Err() != nil && ctx.Err() == nil {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return x.replyJob(job)
}

func (x *exchange) replyJob(job *structs.Job) error {
	shown := x.Job(job)
	shown.Waiting, shown.Spec = x.explain(job), job.Spec
	return x.reply(http.StatusOK, shown)
}

func stopJob(x *exchange) error {
	return x.changeJob(func(id structs.JobID) fsm.Op { return &fsm.StopJob{Job: id} })
}

func updateJob(x *exchange, update *view.JobUpdate) error {
	return x.changeJob(func(id structs.JobID) fsm.Op {
		return &fsm.UpdateJob{Job: id, Priority: update.Priority, TimeLimit: update.TimeLimit}
	})
}

// changeJob commits a change to the request's job, and answers with the job.
func (x *exchange) changeJob(change func(structs.JobID) fsm.Op) error {
	job, err := x.job()
	if err != nil {
		return err
	}
	if _, err := x.propose(change(job.ID)); err != nil {
		return err
	}
	if job, err = x.refind(job); err != nil {
		return err
	}
	return x.replyJob(job)
}

// refind returns a job as it is in x's state now.
func (x *exchange) refind(job *structs.Job) (*structs.Job, error) {
	if current := x.State.Job(job.ID); current != nil {
		return current, nil
	}
	return nil, problem(http.StatusNotFound, "job %d has finished and been forgotten", job.ID)
}

// filteredJob finds the request's job, and which of its allocations are asked for.
// It refuses any bad parameter that has been read.
func (x *exchange) filteredJob() (*structs.Job, query.AllocationFilter, error) {
	p := &x.parameters
	filter := query.AllocationFilter{States: states[structs.AllocState](p)}
	if p.text("index") != "" {
		filter.Index = new(int(p.number("index", structs.MaxIndex)))
	}
	if p.err != nil {
		return nil, filter, p.err
	}
	job, err := x.job()
	if err == nil && p.text("task") != "" {
		filter.Task = new(0)
		*filter.Task, err = query.FindTask(job, p.text("task"))
	}
	return job, filter, err
}

const positionFormat = "%d.%d.%d"

func listAllocations(x *exchange) error {
	p := &x.parameters
	var from query.Position
	if text := p.text("from"); text != "" {
		_, err := fmt.Sscanf(text, positionFormat, &from.Task, &from.Index, &from.Attempt)
		if err != nil || min(from.Task, from.Index, from.Attempt) < 0 ||
			from.Task >= structs.MaxTasks || from.Index > structs.MaxIndex || from.Attempt > math.MaxInt32 {
			p.refuse("from", "%q is not from a Link header", text)
		}
	}
	limit := p.limit()
	job, filter, err := x.filteredJob()
	if err != nil {
		return err
	}
	allocations, next := x.Allocations(job, filter, from, limit)
	position := ""
	if next != nil {
		position = fmt.Sprintf(positionFormat, next.Task, next.Index, next.Attempt)
	}
	return x.replyPage(allocations, jobPath(job)+"/allocations", position)
}
