package api

import (
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// One answer looks ahead for forecastPatience, but for leastSteps however busy the machine is.
const (
	forecastPatience = time.Second
	leastSteps       = 12
)

const tooFarAhead = "too much is ahead of it to foresee"

// maxPlaces is how many instances a plan shows.
const maxPlaces = 20

// explain is the short answer to why a job waits.
func (x *exchange) explain(job *structs.Job) string {
	return x.api.config.Board.Outlook().Explain(x.State, job, structs.Now())
}

// inquire lets one long answer be worked out at a time, so that however many are asked for, they
// leave the planner its processors.
func (x *exchange) inquire(answer func() error) error {
	select {
	case x.api.inquiring <- struct{}{}:
	case <-x.r.Context().Done():
		return x.r.Context().Err()
	}
	defer func() { <-x.api.inquiring }()
	if err := x.authorize(x.api.feed.State()); err != nil {
		return err
	}
	return answer()
}

func (x *exchange) forecast(job structs.JobID, outlook *scheduler.Outlook, now structs.Time) *planner.Forecast {
	began, steps := time.Now(), 0
	return planner.NewForecast(x.State, outlook, job, now, func() bool {
		steps++
		return steps > leastSteps && time.Since(began) > forecastPatience
	})
}

func getWhy(x *exchange) error {
	var why view.Why
	err := x.inquire(func() error {
		job, err := x.job()
		if err != nil {
			return err
		}
		now, outlook := structs.Now(), x.api.config.Board.Outlook()
		why = x.why(outlook.Diagnose(x.State, job, now), func() (structs.Time, bool) {
			f := x.forecast(job.ID, outlook, now)
			if f.Started() {
				return now, true
			}
			return f.Start()
		})
		return nil
	})
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, why)
}

// why shows a diagnosis, and calls foresee only if that has no time of its own.
func (x *exchange) why(d scheduler.Diagnosis, foresee func() (at structs.Time, complete bool)) view.Why {
	why := view.Why{Cause: d.Cause, Waiting: d.Text, InTheWay: x.JobList(d.InTheWay), Largest: d.Largest}
	switch {
	case d.Cause == "":
	case d.Cause == view.CauseHardware:
		why.StartNote = "it needs a node that is not there, or not open"
	case d.Reserved != 0:
		why.Start, why.StartNote = d.Reserved.UTC(), "at the latest, by its reservation"
	default:
		at, complete := foresee()
		switch why.Start = at.UTC(); {
		case at != 0:
			why.StartNote = "if every job runs to its time limit, and no other arrives"
		case complete:
			why.StartNote = "what it waits for has no time limit"
		default:
			why.StartNote = tooFarAhead
		}
	}
	return why
}

// planJob submits a job to a fork of the state.
func planJob(x *exchange, spec *structs.JobSpec) error {
	if err := x.verify(); err != nil { // nothing is committed, so nothing else shows that this server still leads
		return err
	}
	var plan view.Plan
	err := x.inquire(func() (err error) {
		if plan.Notices, _, err = x.admit(x.Caller.User, spec); err != nil {
			return err
		}
		now, fork := structs.Now(), x.State.Fork()
		results, _ := fork.Apply(x.State.Index(), fsm.Command{Time: now, Op: &fsm.SubmitJob{User: x.Caller.User.Name, Spec: spec}})
		if results[0].Err == nil {
			x.State = fork.Snapshot()
			x.foreseePlan(&plan, results[0].Job, now)
		}
		return results[0].Err
	})
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, plan)
}

func (x *exchange) foreseePlan(plan *view.Plan, id structs.JobID, now structs.Time) {
	f := x.forecast(id, x.api.config.Board.Outlook(), now)
	x.State = f.State()
	job := x.State.Job(id)
	for alloc := range x.State.Allocations(id) {
		if plan.Starting++; plan.Starting <= maxPlaces {
			place := x.Allocation(job, alloc)
			place.Job, place.Usage = 0, nil // their ids are not taken
			plan.Places = append(plan.Places, place)
		}
	}
	plan.Preempts = x.JobList(slices.Compact(slices.Sorted(slices.Values(f.Victims()))))
	plan.Why = x.why(f.Outlook().Diagnose(x.State, job, now), f.Start)
	if plan.Starting == 0 && plan.Cause == "" {
		plan.StartNote = tooFarAhead
	}
}
