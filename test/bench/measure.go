package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/rig"
)

// A system is a scheduler to measure.
type system struct {
	name  string
	start func(context.Context, trial) (cluster, error)
}

var systems = []system{{"muster", startMuster}, {"nomad", startNomad}}

func (s system) String() string { return s.name }

// A cluster has its servers and all its nodes, and has had no job yet.
type cluster interface {
	// submit sends the workload's nth job, as one of the submitters.
	submit(ctx context.Context, submitter, n int) error
	// await returns once placing is over, or with what is placed at the deadline.
	await(ctx context.Context, deadline time.Time) (progress, error)
	// verify checks, off the clock, that what was placed is what was asked for.
	verify(ctx context.Context) error
	Processes() []*rig.Process
	Close() error
}

// progress is how many allocations were committed by some moment.
type progress struct {
	placed int
	at     time.Time
}

// A trial is one workload on one system, once.
type trial struct {
	*options
	system   system
	workload workload
	run      int // from 1
}

// result is what a trial measured.
type result struct {
	trial
	placed  int
	elapsed time.Duration
	usage   []usage
}

func (r result) rate() float64 { return float64(r.placed) / r.elapsed.Seconds() }
func (r result) stopped() bool { return r.placed < r.workload.goal() }

// usage is what one process has used.
type usage struct {
	name       string
	cpuSeconds float64
	peakMemory structs.Bytes
}

// patience bounds the steps that are off the clock.
const patience = 5 * time.Minute

// measure runs a trial on a new cluster.
func (t trial) measure(ctx context.Context) (_ result, err error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeCap+patience)
	defer cancel()
	c, err := t.system.start(ctx, t)
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	r, err := t.clock(ctx, c)
	if err == nil && r.placed == 0 {
		err = errors.New("nothing was placed")
	} else if err == nil {
		err = c.verify(ctx)
	}
	if err != nil {
		err = fmt.Errorf("%w%s", err, rig.Logs(c.Processes()))
	}
	return r, err
}

// clock times the workload, from its first request to its last placement.
func (t trial) clock(ctx context.Context, c cluster) (result, error) {
	if t.profiles != "" {
		file, err := os.Create(filepath.Join(t.profiles, t.profilePrefix()+"load.prof"))
		if err != nil {
			return result{}, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return result{}, err
		}
		defer pprof.StopCPUProfile()
	}
	before, err := readUsage(c)
	if err != nil {
		return result{}, err
	}

	start := time.Now()
	deadline := start.Add(t.timeCap)
	submitting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err = inParallel(submitting, t.workload.jobs, c.submit)
	if err != nil && time.Now().Before(deadline) {
		return result{}, fmt.Errorf("submitting: %w", err)
	}
	end, err := c.await(ctx, deadline)
	if err != nil {
		return result{}, fmt.Errorf("counting placements: %w", err)
	}

	used, err := readUsage(c)
	for i := range used {
		used[i].cpuSeconds -= before[i].cpuSeconds
	}
	return result{trial: t, placed: end.placed, elapsed: end.at.Sub(start), usage: used}, err
}

func (t trial) profilePrefix() string { return fmt.Sprintf("%s-%s-%d-", t.system, t.workload, t.run) }

// inParallel shares the numbers below count among the submitters.
func inParallel(ctx context.Context, count int, do func(ctx context.Context, submitter, n int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for submitter := range submitters {
		group.Go(func() error {
			for n := int(taken.Add(1)); n <= count; n = int(taken.Add(1)) {
				if err := do(ctx, submitter, n-1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// readUsage reads what the cluster's processes have used so far, and then this
// one, which makes the load.
func readUsage(c cluster) ([]usage, error) {
	var all []usage
	for _, process := range c.Processes() {
		used, err := usageOf(process.Name, process.PID())
		if err != nil {
			return nil, err
		}
		all = append(all, used)
	}
	load, err := usageOf("load", os.Getpid())
	return append(all, load), err
}

func usageOf(name string, pid int) (usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, fmt.Errorf("%s has ended: %w", name, err)
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	return usage{name, stat.CPUTime(), structs.Bytes(status.VmHWM)}, errors.Join(statErr, statusErr)
}
