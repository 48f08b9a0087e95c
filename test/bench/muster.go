package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/rig"
)

// muster is a cluster with the settings that it ships with.
type muster struct {
	*rig.Cluster
	workload workload
	clients  [submitters]*sdk.Client
	ids      []structs.JobID
}

func startMuster(ctx context.Context, t trial) (cluster, error) {
	options := rig.Options{Binary: t.muster, Servers: servers, Init: []string{"--allow-simulated"}}
	if t.profiles != "" {
		options.Profiles = filepath.Join(t.profiles, t.profilePrefix())
	}
	c, err := rig.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	m := &muster{Cluster: c, workload: t.workload, ids: make([]structs.JobID, t.workload.jobs)}
	if err := m.prepare(ctx, t.nodes); err != nil {
		return nil, errors.Join(fmt.Errorf("%w%s", err, rig.Logs(c.Processes())), c.Close())
	}
	return m, nil
}

func (m *muster) prepare(ctx context.Context, nodes int) error {
	rows := make([]string, nodes)
	for n := range rows {
		rows[n] = fmt.Sprintf("%s,%d,%v,%d,%s,%d", nodeName(n), nodeCPUs, nodeMemory, nodeGPUs, gpuModel, nodeNUMA)
	}
	if err := m.Simulate(ctx, "name,cpus,memory,gpus,gpu_model,numa", rows); err != nil {
		return err
	}
	leader, err := m.Leader(ctx)
	if err != nil {
		return err
	}
	config := m.Admin
	config.Servers = []string{leader.Address}
	for i := range m.clients {
		if m.clients[i], err = sdk.New(config); err != nil {
			return err
		}
	}
	return nil
}

func (m *muster) submit(ctx context.Context, submitter, n int) error {
	w := m.workload
	submitted, err := m.clients[submitter].Submit(ctx, &structs.JobSpec{
		Name: w.jobName(n),
		Tasks: []structs.TaskSpec{{
			Command: structs.Command{Args: []string{endlessCommand}}, Count: &w.tasks,
			CPUs: w.cpus, Memory: w.memory, GPUs: structs.MilliGPU(w.gpus) * structs.WholeGPU,
		}},
	})
	m.ids[n] = submitted.ID
	return err
}

// musterPoll is short beside a run, and long beside the request that it spaces.
const musterPoll = 5 * time.Millisecond

func (m *muster) await(ctx context.Context, deadline time.Time) (progress, error) {
	for ; ; time.Sleep(musterPoll) {
		status, err := m.API.Cluster(ctx)
		now := progress{int(status.Allocations.PlacedTotal), time.Now()}
		if err != nil || now.placed >= m.workload.goal() || now.at.After(deadline) {
			return now, err
		}
	}
}

// verify waits for every task to run, and then has the servers recount and
// compare their states.
func (m *muster) verify(ctx context.Context) error {
	// The cap may have come before every job was sent.
	ids := slices.DeleteFunc(m.ids, func(id structs.JobID) bool { return id == 0 })
	err := inParallel(ctx, len(ids), func(ctx context.Context, submitter, n int) error {
		return m.awaitRunning(ctx, m.clients[submitter], ids[n])
	})
	if err != nil {
		return err
	}
	check, err := m.API.Check(ctx)
	if err == nil && (!check.OK || len(check.Replicas) != servers) {
		err = fmt.Errorf("the cluster check failed: %+v", check)
	}
	return err
}

func (m *muster) awaitRunning(ctx context.Context, client *sdk.Client, id structs.JobID) error {
	for ; ; time.Sleep(100 * time.Millisecond) {
		running := 0
		for allocation, err := range client.Allocations(ctx, sdk.Ref(id)) {
			if err != nil {
				return fmt.Errorf("waiting for job %d to run: %w", id, err)
			}
			if allocation.State > structs.AllocRunning {
				return fmt.Errorf("a task of job %d is %s: %s %s", id, allocation.State, allocation.Reason, allocation.Message)
			}
			exclusive := allocation.CPUs.Len()
			if allocation.CPUShare > 0 {
				exclusive = 0
			}
			if err := m.workload.checkGrant(exclusive, len(allocation.GPUs)); err != nil {
				return err
			}
			if allocation.State == structs.AllocRunning {
				running++
			}
		}
		if running == m.workload.tasks {
			return nil
		}
	}
}

func (m *muster) Close() error {
	for _, client := range m.clients {
		client.Close()
	}
	return m.Cluster.Close()
}
