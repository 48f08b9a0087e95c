package structs

import (
	"fmt"
	"slices"
	"strings"
)

// JobSpec is a job as its user describes it. The same type is read from job
// files, sent to the API and stored. What is left out is nil or zero until
// [JobSpec.Normalize] fills it in.
type JobSpec struct {
	Name      string            `json:"name,omitempty"`
	Type      string            `json:"type,omitempty"`
	Queue     string            `json:"queue,omitempty"`
	Priority  *int              `json:"priority,omitempty"`
	TimeLimit Duration          `json:"time_limit,omitempty"` // for each attempt
	Retries   int               `json:"retries,omitempty"`    // for the task's own failures
	Requeue   *bool             `json:"requeue,omitempty"`    // after an interruption
	Env       map[string]string `json:"env,omitempty"`
	// SubmitDir is where tasks with no workdir start, on nodes that have it.
	SubmitDir string     `json:"submit_dir,omitempty"`
	Tasks     []TaskSpec `json:"tasks"`

	// Framework wires the ranks together, and implies Gang.
	Framework Framework `json:"framework,omitempty"`
	// Gang makes all instances but the helpers start, fail and restart together.
	Gang        bool    `json:"gang,omitempty"`
	After       []JobID `json:"after,omitempty"` // jobs that must succeed first
	MaxParallel int     `json:"max_parallel,omitempty"`
	Upload      *Upload `json:"upload,omitempty"`
}

// Defaults of a job.
const (
	BatchType       = "batch"
	DefaultQueue    = "default"
	DefaultPriority = 50
)

// Limits of a job. Each bounds what one request can make a server hold or do.
const (
	MaxSpecBytes = 1 << 20
	MaxNesting   = 64
	MaxTasks     = 64
	MaxInstances = 1_000_000
	MaxPriority  = 100
	MaxRetries   = 1000
	MaxIndex     = 9_999_999
	MaxGang      = 10_000
	MaxAfter     = 10_000
)

// SpecError is a fault in one attribute of a spec. A reader of job files turns
// its place into a line.
type SpecError struct {
	Task     int // position in Tasks, or -1 for the job's own attributes
	TaskName string
	Field    string // as a job file spells it
	Err      error
}

func (e *SpecError) Error() string {
	if e.Task < 0 {
		return fmt.Sprintf("%s: %v", e.Field, e.Err)
	}
	return fmt.Sprintf("task %q: %s: %v", e.TaskName, e.Field, e.Err)
}

func (e *SpecError) Unwrap() error { return e.Err }

func invalid(field, format string, args ...any) *SpecError {
	return &SpecError{Task: -1, Field: field, Err: fmt.Errorf(format, args...)}
}

// Normalize fills in the defaults and checks the result. Its error is a
// [*SpecError]. The CPUs and memory of a task with GPUs may stay unstated: their
// defaults depend on the cluster.
func (s *JobSpec) Normalize() error {
	s.setDefaults()
	if err := s.validate(); err != nil {
		return err
	}
	instances := 0
	for i := range s.Tasks {
		task := &s.Tasks[i]
		err := task.validate()
		instances += min(*task.Count, MaxInstances+1)
		switch {
		case err != nil:
		case s.TaskPosition(task.Name) != i:
			err = invalid("name", "another task has this name")
		case instances > MaxInstances:
			err = invalid("count", "a job has at most %d instances", MaxInstances)
		default:
			continue
		}
		return s.inTask(i, err)
	}
	if err := s.validateRoles(); err != nil {
		return err
	}
	return nil
}

func (s *JobSpec) inTask(position int, err *SpecError) *SpecError {
	err.Task, err.TaskName = position, s.Tasks[position].Name
	return err
}

// Complete reports whether nothing is left to a default, as is so of every stored
// spec.
func (s *JobSpec) Complete() bool {
	return s.Priority != nil && s.Requeue != nil && len(s.Tasks) > 0 && len(s.Tasks) <= MaxTasks &&
		!slices.ContainsFunc(s.Tasks, func(t TaskSpec) bool {
			return t.Count == nil || t.Grace == nil || t.CPUs <= 0 || t.Memory <= 0
		})
}

// TaskPosition finds a task by name, or returns -1.
func (s *JobSpec) TaskPosition(name string) int {
	return slices.IndexFunc(s.Tasks, func(t TaskSpec) bool { return t.Name == name })
}

func (s *JobSpec) setDefaults() {
	setDefault(&s.Type, BatchType)
	setDefault(&s.Queue, DefaultQueue)
	if s.Priority == nil {
		s.Priority = new(DefaultPriority)
	}
	if s.Requeue == nil {
		s.Requeue = new(true)
	}
	for i := range s.Tasks {
		s.Tasks[i].setDefaults()
	}
	s.setRoles()
	if s.Name == "" && len(s.Tasks) > 0 {
		s.Name = s.Tasks[0].Command.label()
	}
}

func setDefault[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

func (s *JobSpec) validate() *SpecError {
	switch {
	case len(s.Tasks) == 0:
		return invalid("tasks", "a job needs at least one task")
	case len(s.Tasks) > MaxTasks:
		return invalid("tasks", "a job has at most %d tasks, and this one has %d", MaxTasks, len(s.Tasks))
	case CheckName(s.Name) != nil:
		return invalid("name", "%w", CheckName(s.Name))
	case strings.Trim(s.Name, "0123456789") == "":
		return invalid("name", "%q would be taken for a job's id: put a letter in it", s.Name)
	case s.Type != BatchType:
		return invalid("type", "%q is unknown: the only type is %q", s.Type, BatchType)
	case *s.Priority < 0 || *s.Priority > MaxPriority:
		return invalid("priority", "%d is not from 0 to %d", *s.Priority, MaxPriority)
	case s.Retries < 0 || s.Retries > MaxRetries:
		return invalid("retries", "%d is not from 0 to %d", s.Retries, MaxRetries)
	case s.MaxParallel < 0:
		return invalid("max_parallel", "it cannot be negative")
	case len(s.After) > MaxAfter:
		return invalid("after", "a job waits for at most %d others", MaxAfter)
	case s.Upload != nil && s.Upload.validate() != nil:
		return invalid("upload", "%w", s.Upload.validate())
	case s.TimeLimit < 0:
		return invalid("time_limit", "it cannot be negative")
	case strings.ContainsRune(s.SubmitDir, 0) || s.SubmitDir != "" && s.SubmitDir[0] != '/':
		return invalid("submit_dir", "%q is not an absolute path", s.SubmitDir)
	}
	return validateEnv(s.Env)
}

func validateEnv(env map[string]string) *SpecError {
	for name, value := range env {
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return invalid("env", "%q cannot name a variable", name)
		case strings.HasPrefix(name, "MUSTER_"):
			return invalid("env", "%s: Muster sets the variables that start with MUSTER_", name)
		case strings.ContainsRune(value, 0):
			return invalid("env", "the value of %s has a NUL byte", name)
		}
	}
	return nil
}
