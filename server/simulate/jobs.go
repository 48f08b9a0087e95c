package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/table"
)

// Job is one row of a trace.
type Job struct {
	Name, User string
	Submit     structs.Duration // from the trace's own zero
	Duration   structs.Duration // of an attempt that nothing cuts short; or Endless

	// Count instances, which are a gang if there are several, each ask for these. CPUs or
	// memory of zero take their defaults.
	Count int
	structs.Amounts
	GPUModels structs.GPUModels

	Queue     string
	Priority  int
	TimeLimit structs.Duration
}

// Endless is the duration of a job that runs until it is stopped.
const Endless structs.Duration = -1

// NewJob returns a job with every default.
func NewJob(name string) Job {
	return Job{Name: name, User: "user", Duration: Endless, Count: 1, Queue: structs.DefaultQueue, Priority: structs.DefaultPriority}
}

// spec is what the job's user would submit. A trace's names need not be valid ones, so they
// stay out of it.
func (j *Job) spec() (*structs.JobSpec, error) {
	spec := &structs.JobSpec{
		Name: "job", Queue: j.Queue, Priority: &j.Priority, TimeLimit: j.TimeLimit, Gang: j.Count > 1,
		Tasks: []structs.TaskSpec{{
			Command: structs.Command{Shell: "work"}, Count: &j.Count, CPUs: j.CPUs, Memory: j.Memory, GPUs: j.GPUs, GPUModels: j.GPUModels,
		}},
	}
	if invalid, found := errors.AsType[*structs.SpecError](spec.Normalize()); found {
		return nil, fmt.Errorf("%s: %w", invalid.Field, invalid.Err)
	}
	return spec, nil
}

// format is one kind of trace.
type format struct {
	name               string
	required, optional []string
	parse              func(table.Row, *Job) error
	// dated says that its times are dates, so its zero is the first arrival.
	dated bool
}

// formats has the most particular header first.
var formats = []format{alibaba, philly, {
	name: "muster", parse: parseJob,
	optional: []string{"name", "submit", "duration", "count", "cpus", "memory", "gpus", "gpu_model", "queue", "user", "priority", "time_limit"},
}}

// ReadJobs reads a trace in the named format, or with no name in the one that its header shows.
func ReadJobs(r io.Reader, formatName string) ([]Job, error) {
	var (
		jobs    []Job
		dated   bool
		layouts []table.Layout
	)
	for _, f := range formats {
		if formatName != "" && formatName != f.name {
			continue
		}
		layouts = append(layouts, table.Layout{Required: f.required, Optional: f.optional, Each: func(row table.Row) error {
			if len(jobs) == structs.MaxUnfinishedJobs {
				return fmt.Errorf("a file has at most %d jobs", structs.MaxUnfinishedJobs)
			}
			job := NewJob(cmp.Or(row["name"], "job-"+strconv.Itoa(len(jobs)+1)))
			if err := f.parse(row, &job); err != nil {
				return err
			}
			jobs, dated = append(jobs, job), f.dated
			_, err := job.spec()
			return err
		}})
	}
	if len(layouts) == 0 {
		return nil, fmt.Errorf("the format %q is unknown: choose alibaba, philly or muster", formatName)
	}
	if err := table.Read(r, layouts...); err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return nil, errors.New("the file lists no jobs")
	}
	if dated {
		first := slices.MinFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) }).Submit
		for i := range jobs {
			jobs[i].Submit -= first
		}
	}
	return jobs, nil
}

func parseJob(row table.Row, job *Job) error {
	job.Queue = cmp.Or(row["queue"], job.Queue)
	err := cmp.Or(
		row.Parse("submit", seconds(&job.Submit)),
		row.Parse("duration", seconds(&job.Duration)),
		row.Parse("time_limit", seconds(&job.TimeLimit)),
		row.Whole("count", 1, structs.MaxGang, &job.Count),
		row.Whole("priority", 0, structs.MaxPriority, &job.Priority),
		row.Parse("cpus", job.CPUs.Set),
		row.Parse("memory", job.Memory.Set),
		row.Parse("gpus", job.GPUs.Set),
		row.Parse("gpu_model", job.setModels),
		row.Parse("user", job.setUser),
	)
	// A trace may record a request for nothing, which is not a request for the default.
	if row["cpus"] != "" {
		job.CPUs = max(job.CPUs, 1)
	}
	if row["memory"] != "" {
		job.Memory = max(job.Memory, structs.MinMemory)
	}
	return err
}

func (j *Job) setUser(name string) error {
	j.User = name
	return structs.CheckName(name)
}

func (j *Job) setModels(list string) error {
	for model := range strings.SplitSeq(list, "|") {
		j.GPUModels = append(j.GPUModels, strings.TrimSpace(model))
	}
	return nil
}

// seconds parses a number of seconds, or a duration with its units.
func seconds(into *structs.Duration) func(string) error {
	return func(text string) error {
		duration := text
		if n, err := strconv.ParseFloat(text, 64); err == nil {
			duration = strconv.FormatFloat(n, 'f', -1, 64) + "s"
		}
		if into.Set(duration) != nil {
			return fmt.Errorf("%q is not a time from 0 to 100 years, in seconds or as in 90s and 4h", text)
		}
		return nil
	}
}

// LimitTimes gives each job that ends, and has no time limit, one of factor times its duration.
func LimitTimes(jobs []Job, factor float64) {
	for i := range jobs {
		if job := &jobs[i]; job.TimeLimit == 0 && job.Duration != Endless {
			job.TimeLimit = max(structs.Duration(min(factor*float64(job.Duration), float64(maxSpan))), structs.Second)
		}
	}
}
