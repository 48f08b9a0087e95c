package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/rig"
)

// samples is how often each latency is taken, in each run.
const samples = 21

// measureLatencies times what one user waits for, each on a new cluster of Muster.
func (o *options) measureLatencies(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(o.runs)*patience)
	defer cancel()
	for _, measure := range []func(context.Context, *rig.Cluster) error{o.measureEnd, o.measureArray} {
		c, err := rig.Start(ctx, rig.Options{Binary: o.muster, Servers: servers, Init: []string{"--allow-simulated"}})
		if err != nil {
			return err
		}
		if err := measure(ctx, c); err != nil {
			return errors.Join(fmt.Errorf("%w%s", err, rig.Logs(c.Processes())), c.Close())
		}
		if err := c.Close(); err != nil {
			return err
		}
	}
	return nil
}

// sample takes a time repeatedly, prints the spread, and returns the median.
func (o *options) sample(what string, take func() (time.Duration, error)) (median time.Duration, err error) {
	times := make([]time.Duration, samples*o.runs)
	for i := range times {
		if times[i], err = take(); err != nil {
			return 0, fmt.Errorf("%s: %w", what, err)
		}
	}
	slices.Sort(times)
	median = times[len(times)/2]
	fmt.Printf("%s: median %.1f ms, worst %.1f ms of %d\n", what, 1e3*median.Seconds(), 1e3*slices.Max(times).Seconds(), len(times))
	return median, nil
}

func jobOf(count, priority int, command ...string) *structs.JobSpec {
	return &structs.JobSpec{Priority: &priority, Tasks: []structs.TaskSpec{{
		Command: structs.Command{Args: command}, Count: &count, CPUs: structs.WholeCPU, Memory: 64 * structs.MiB,
	}}}
}

// runToEnd submits a job, and returns when its user would know that it has succeeded.
func runToEnd(ctx context.Context, client *sdk.Client, spec *structs.JobSpec) error {
	submitted, err := client.Submit(ctx, spec)
	if err != nil {
		return err
	}
	job, err := client.Wait(ctx, sdk.Ref(submitted.ID))
	if err == nil && job.State != structs.JobSucceeded {
		err = fmt.Errorf("job %d is %v: %v %s", job.ID, job.State, job.Reason, job.Message)
	}
	return err
}

// measureEnd starts its clock in the task, whose last act is to write down the time.
func (o *options) measureEnd(ctx context.Context, c *rig.Cluster) error {
	if _, err := c.AddClient(ctx, "n1"); err != nil {
		return err
	}
	stamp := filepath.Join(c.Dir, "stamp")
	_, err := o.sample("from a job's last process ending to its waiter knowing", func() (time.Duration, error) {
		if err := runToEnd(ctx, c.API, jobOf(1, structs.DefaultPriority, "sh", "-c", `sleep 0.2; exec date +%s%N >"$0"`, stamp)); err != nil {
			return 0, err
		}
		known := time.Now()
		text, readErr := os.ReadFile(stamp)
		ended, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return known.Sub(time.Unix(0, ended)), errors.Join(readErr, err)
	})
	return err
}

// measureArray uses an array that keeps every CPU of its nodes busy with short tasks.
func (o *options) measureArray(ctx context.Context, c *rig.Cluster) error {
	rows := make([]string, arrayNodes)
	for n := range rows {
		rows[n] = fmt.Sprintf("%s,%d,%v", nodeName(n), nodeCPUs, nodeMemory)
	}
	if err := c.Simulate(ctx, "name,cpus,memory", rows); err != nil {
		return err
	}
	array := func(count int) *structs.JobSpec { return jobOf(count, structs.DefaultPriority, "sleep", "0.2") }
	accept := func(count int) (time.Duration, error) {
		return o.sample(fmt.Sprint("accepting a job of count ", count), func() (time.Duration, error) { return timeAccepting(ctx, c.API, array(count)) })
	}
	urgent := func() (time.Duration, error) {
		start := time.Now()
		err := runToEnd(ctx, c.API, jobOf(1, structs.MaxPriority, "true"))
		return time.Since(start), err
	}

	one, err := accept(1)
	if err != nil {
		return err
	}
	million, err := accept(structs.MaxInstances)
	if err != nil {
		return err
	}
	fmt.Printf("    that is %.1f times as long\n", million.Seconds()/one.Seconds())
	if _, err := o.sample("a job of high priority, from submission to end, on an idle cluster", urgent); err != nil {
		return err
	}
	if _, err := c.API.Submit(ctx, array(structs.MaxInstances)); err != nil {
		return err
	}
	_, err = o.sample("the same, while the array fills every CPU with tasks of 200 ms", urgent)
	return err
}

// arrayNodes is few enough that the array's turnover does not use up the machine.
const arrayNodes = 10

// timeAccepting times a submission, and then clears the job away.
func timeAccepting(ctx context.Context, client *sdk.Client, spec *structs.JobSpec) (time.Duration, error) {
	start := time.Now()
	submitted, err := client.Submit(ctx, spec)
	took := time.Since(start)
	if err == nil {
		_, err = client.Stop(ctx, sdk.Ref(submitted.ID))
	}
	if err == nil {
		_, err = client.Wait(ctx, sdk.Ref(submitted.ID))
	}
	return took, err
}
