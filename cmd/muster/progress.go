package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// A job that starts at once needs no word about waiting, and one that waits for
// days should not fill the screen. So reports begin late and grow rare.
const (
	firstReport   = 500 * time.Millisecond
	slowestReport = 30 * time.Second
	gaugeEvery    = 200 * time.Millisecond
)

// progress tells an attached user why a job waits, how far it has come, and what is
// being done about a failure.
type progress struct {
	client  *sdk.Client
	console *render.Console
	latest  atomic.Pointer[view.Job]
	// stop returns once nothing more will be written.
	stop func()

	saidRemedy, saidWaiting, saidCounts string
}

func startProgress(ctx context.Context, client *sdk.Client, console *render.Console) *progress {
	p := &progress{client: client, console: console}
	p.latest.Store(&view.Job{})
	ctx, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { p.report(ctx) })
	p.stop = func() {
		cancel()
		reporter.Wait()
		console.Gauge("")
	}
	return p
}

// note takes in the job as a watch reports it.
func (p *progress) note(job view.Job) {
	p.latest.Store(&job)
	if job.State.Final() || job.Stopping || job.Message == p.saidRemedy {
		return
	}
	if p.saidRemedy = job.Message; job.Message != "" && job.FirstFailure != nil {
		p.console.Notify("%s; %s", describeFailure(job.FirstFailure), job.Message)
	}
}

func (p *progress) report(ctx context.Context) {
	var redraw <-chan time.Time
	if p.console.HasGauge() {
		redraw = time.Tick(gaugeEvery)
	}
	pause := firstReport
	for due := time.After(pause); ; {
		select {
		case <-redraw:
			p.console.Gauge(describeProgress(p.latest.Load()))
		case <-due:
			p.sayChanges(ctx, p.latest.Load())
			pause = min(2*pause, slowestReport)
			due = time.After(pause)
		case <-ctx.Done():
			return
		}
	}
}

func (p *progress) sayChanges(ctx context.Context, job *view.Job) {
	if counts := describeProgress(job); counts != "" && counts != p.saidCounts && !p.console.HasGauge() {
		p.console.Notify("%s", counts)
		p.saidCounts = counts
	}
	if job.Waiting != "" && job.Waiting != p.saidWaiting {
		p.sayWhy(ctx, job)
		p.saidWaiting = job.Waiting
	}
}

// sayWhy asks for the long answer, which costs the leader far more than the short one.
func (p *progress) sayWhy(ctx context.Context, job *view.Job) {
	if job.State == structs.JobRunning { // so it has no start to foresee
		p.console.Notify("the rest of job %d is waiting: %s", job.ID, job.Waiting)
	} else if why, err := p.client.Why(ctx, sdk.Ref(job.ID)); err == nil && why.Cause != "" {
		p.console.Notify("job %d is waiting: %s", job.ID, why.Waiting)
		p.console.Notify("its start: %s", describeStart(&why))
	}
}

// describeProgress is empty for a job whose state says it all.
func describeProgress(job *view.Job) string {
	counts := job.Counts
	total := counts.Total()
	if job.State.Final() || total <= 1 || counts.Pending == total {
		return ""
	}
	return fmt.Sprintf("job %d: %d of %d done; %s", job.ID, total-counts.Pending-counts.Running, total, describeCounts(counts))
}
