// Bench measures how fast Muster and Nomad place work, one after the other on
// this machine. Every run gets a new cluster of three durable servers and
// simulated nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	systems   []system
	workloads []workload
	nodes     int
	runs      int
	timeCap   time.Duration
	muster    string
	nomad     string // empty unless Nomad is among the systems
	profiles  string
	latencies bool
}

func main() {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	release()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	o, err := parseOptions()
	if err != nil {
		return err
	}
	if o.latencies {
		return o.measureLatencies(ctx)
	}
	if o.nomad != "" {
		if os.Getenv(insideVariable) == "" {
			return rerunInNamespace(ctx)
		}
		if err := raiseLoopback(); err != nil {
			return err
		}
	}
	// The load shares the machine with what it measures, so it should cost little.
	debug.SetGCPercent(400)
	return o.measureAll(ctx)
}

func (o *options) measureAll(ctx context.Context) error {
	if err := o.printSetting(ctx); err != nil {
		return err
	}
	var results []result
	for _, w := range o.workloads {
		// The systems take turns, so that a slow spell of the machine hits both.
		for run := 1; run <= o.runs; run++ {
			for _, s := range o.systems {
				r, err := trial{o, s, w, run}.measure(ctx)
				if ctx.Err() != nil {
					return context.Cause(ctx)
				} else if err != nil {
					return fmt.Errorf("%s on %s: %w", w, s, err)
				}
				r.print()
				results = append(results, r)
			}
		}
	}
	o.printSummary(results)
	return nil
}

func parseOptions() (*options, error) {
	var o options
	systemNames := flag.String("systems", "muster,nomad", "the schedulers to measure")
	workloadNames := flag.String("workloads", "small,big,gpu", "the workloads to run")
	scale := flag.Float64("scale", 1, "multiplies each workload's number of jobs")
	flag.IntVar(&o.nodes, "nodes", 1000, "simulated nodes")
	flag.IntVar(&o.runs, "runs", 1, "runs of each workload on each system; the summary has their median")
	flag.DurationVar(&o.timeCap, "cap", time.Minute, "stop a run after this long, and count what it has placed")
	flag.StringVar(&o.muster, "muster", "bin/muster", "the muster `program`")
	flag.StringVar(&o.nomad, "nomad", "nomad", "the nomad `program`")
	flag.StringVar(&o.profiles, "profile", "", "write CPU profiles of Muster's daemons and of the load into this `folder`")
	flag.BoolVar(&o.latencies, "latencies", false, "in place of the workloads, time the end of a job and a huge array, on Muster alone")
	flag.Parse()
	if o.latencies {
		*systemNames = "muster"
	}
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	case o.nodes < 1 || o.runs < 1 || !(*scale > 0) || o.timeCap <= 0:
		return nil, errors.New("-nodes, -runs, -scale and -cap must be above 0")
	}

	var err error
	if o.systems, err = choose(systems, *systemNames); err != nil {
		return nil, fmt.Errorf("-systems: %w", err)
	}
	if o.workloads, err = choose(workloads, *workloadNames); err != nil {
		return nil, fmt.Errorf("-workloads: %w", err)
	}
	for i, w := range o.workloads {
		if o.workloads[i], err = w.sized(*scale, o.nodes); err != nil {
			return nil, err
		}
	}
	if o.muster, err = o.program("muster", o.muster); err != nil {
		return nil, fmt.Errorf("%w: run `make build`, or name it with -muster", err)
	}
	if o.nomad, err = o.program("nomad", o.nomad); err != nil {
		return nil, fmt.Errorf("%w: name it with -nomad, or leave it out with -systems muster", err)
	}
	if o.profiles != "" {
		if o.profiles, err = filepath.Abs(o.profiles); err == nil {
			err = os.MkdirAll(o.profiles, 0o755)
		}
	}
	return &o, err
}

// choose picks from all by a comma-separated list of names.
func choose[T fmt.Stringer](all []T, names string) ([]T, error) {
	var chosen []T
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(candidate T) bool { return candidate.String() == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %v", name, all)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// program returns the absolute path of a system's program, or nothing if that
// system is left out.
func (o *options) program(name, path string) (string, error) {
	if !slices.ContainsFunc(o.systems, func(s system) bool { return s.name == name }) {
		return "", nil
	}
	path, err := exec.LookPath(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
