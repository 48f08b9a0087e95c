package main

import (
	"context"
	"net/http"
	"time"

	"github.com/muster/muster/structs"
)

func (n *nomad) submit(ctx context.Context, _, number int) error {
	w := n.workload
	resources := object{"MemoryMB": int(w.memory / structs.MiB)}
	if w.cpus.Whole() {
		resources["Cores"] = int(w.cpus / structs.WholeCPU)
	} else {
		resources["CPU"] = int(w.cpus * nomadCoreMHz / structs.WholeCPU)
	}
	if w.gpus > 0 {
		resources["Devices"] = []object{{"Name": "nvidia/gpu", "Count": w.gpus}}
	}
	task := object{
		"Name": "main", "Driver": "raw_exec", "Config": object{"command": endlessCommand},
		"Resources": resources, "LogConfig": object{"MaxFiles": 1, "MaxFileSizeMB": 1},
	}
	job := object{
		"ID": w.jobName(number), "Type": "batch", "Datacenters": []string{nomadDatacenter},
		"TaskGroups": []object{{"Name": "main", "Count": w.tasks, "EphemeralDisk": object{"SizeMB": 10}, "Tasks": []object{task}}},
	}
	_, err := n.call(ctx, http.MethodPut, "/v1/jobs", object{"Job": job}, nil)
	return err
}

const (
	nomadPoll = 50 * time.Millisecond
	// nomadLull is how long the allocations must stay as they are before it is
	// worth asking whether Nomad has finished.
	nomadLull = time.Second
)

// await watches the index of Nomad's allocations, which is cheap, and stops the
// clock at its last change. Counting them is not cheap, and would slow Nomad.
//
// Nomad sets a job aside for up to a minute when its plans keep colliding with
// others. The clock does not wait for such a job, which would make a few
// stragglers the whole result.
func (n *nomad) await(ctx context.Context, deadline time.Time) (progress, error) {
	var last string
	var changed time.Time
	for ; ; time.Sleep(nomadPoll) {
		now := time.Now()
		if now.After(deadline) {
			return n.count(ctx, now)
		}
		idle := false
		if now.Sub(changed) > nomadLull {
			var pending []struct{}
			if _, err := n.call(ctx, http.MethodGet, "/v1/evaluations?status=pending&per_page=1", nil, &pending); err != nil {
				return progress{}, err
			}
			idle = len(pending) == 0
		}
		index, err := n.call(ctx, http.MethodGet, "/v1/allocations?per_page=1", nil, nil)
		switch {
		case err != nil:
			return progress{}, err
		case index != last:
			last, changed = index, now
		case idle:
			return n.count(ctx, changed)
		}
	}
}

// count adds up the job summaries. No node ever starts an allocation.
func (n *nomad) count(ctx context.Context, at time.Time) (progress, error) {
	var jobs []struct {
		JobSummary struct {
			Summary map[string]struct{ Starting int }
		}
	}
	_, err := n.call(ctx, http.MethodGet, "/v1/jobs", nil, &jobs)
	placed := 0
	for _, job := range jobs {
		placed += job.JobSummary.Summary["main"].Starting
	}
	return progress{placed, at}, err
}

// verify looks at one allocation, to see that Nomad did the same work as Muster:
// it chose exact cores and GPUs.
func (n *nomad) verify(ctx context.Context) error {
	var allocations []struct {
		AllocatedResources struct {
			Tasks map[string]struct {
				CPU     struct{ ReservedCores []int }
				Devices []struct{ DeviceIDs []string }
			}
		}
	}
	if _, err := n.call(ctx, http.MethodGet, "/v1/allocations?per_page=1&resources=true", nil, &allocations); err != nil {
		return err
	}
	cores, gpus := 0, 0
	for _, allocation := range allocations {
		task := allocation.AllocatedResources.Tasks["main"]
		cores += len(task.CPU.ReservedCores)
		for _, device := range task.Devices {
			gpus += len(device.DeviceIDs)
		}
	}
	return n.workload.checkGrant(cores, gpus)
}
