package simulate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/table"
)

// alibaba is the pod lists of Alibaba's 2023 GPU trace. Some have no times, and their pods
// all arrive at once and never end.
var alibaba = format{
	name: "alibaba", parse: parseAlibabaPod,
	required: []string{"cpu_milli", "memory_mib", "num_gpu"},
	optional: []string{"name", "gpu_milli", "gpu_spec", "qos", "pod_phase", "creation_time", "deletion_time", "scheduled_time"},
}

func parseAlibabaPod(row table.Row, job *Job) error {
	var (
		milliCPUs, mib, gpus int
		share                = int(structs.WholeGPU)
		scheduled, deleted   structs.Duration
	)
	err := cmp.Or(
		row.Whole("cpu_milli", 0, structs.MaxCPUs*int(structs.WholeCPU), &milliCPUs),
		row.Whole("memory_mib", 0, int(structs.PiB/structs.MiB), &mib),
		row.Whole("num_gpu", 0, structs.MaxGPUs, &gpus),
		row.Whole("gpu_milli", 0, int(structs.WholeGPU), &share),
		row.Parse("creation_time", seconds(&job.Submit)),
		row.Parse("scheduled_time", seconds(&scheduled)),
		row.Parse("deletion_time", seconds(&deleted)),
	)
	job.Amounts = structs.Amounts{
		CPUs:   max(structs.MilliCPU(milliCPUs), 1),
		Memory: max(structs.Bytes(mib)*structs.MiB, structs.MinMemory),
		GPUs:   structs.MilliGPU(gpus * share),
	}
	if row["deletion_time"] != "" {
		job.Duration = max(deleted-max(scheduled, job.Submit), 0)
	}
	if err != nil || job.GPUs == 0 {
		return err
	}
	return row.Parse("gpu_spec", job.setModels)
}

// philly is Microsoft's Philly trace, as Pollux and ElasticFlow publish it. What it calls a
// cluster is a team.
var philly = format{
	name: "philly", parse: parsePhillyJob, dated: true,
	required: []string{"timestamp", "duration", "num_gpus"},
	optional: []string{"gpu_time", "cluster"},
}

// phillyNodeGPUs is the most GPUs that one of its machines had.
const phillyNodeGPUs = 8

func parsePhillyJob(row table.Row, job *Job) error {
	var gpus int
	err := cmp.Or(
		row.Parse("timestamp", func(text string) error {
			at, err := time.Parse(time.DateTime, text)
			if err != nil || at.Year() < 1970 || at.Year() > 2200 {
				return fmt.Errorf("%q is not a time such as 2017-10-09 07:01:55", text)
			}
			job.Submit = structs.Duration(at.UnixNano())
			return nil
		}),
		row.Parse("duration", seconds(&job.Duration)),
		row.Whole("num_gpus", 1, structs.MaxGang, &gpus),
		row.Parse("cluster", job.setUser),
	)
	if err != nil {
		return err
	}
	for gpus%job.Count != 0 || gpus/job.Count > phillyNodeGPUs {
		job.Count++
	}
	// It records no CPUs or memory. These are small, so that only the GPUs bind.
	perGPU := structs.Amounts{CPUs: structs.WholeCPU, Memory: structs.GiB, GPUs: structs.WholeGPU}
	job.Amounts = structs.Amounts{}.Plus(perGPU, gpus/job.Count)
	return nil
}
