package structs

import (
	"slices"
	"strings"
)

// Framework is a way of telling a gang's ranks about one another. Each has a row
// here, and a file in client/launch.
type Framework uint8

// The frameworks.
const (
	NoFramework Framework = iota
	PyTorch
	TensorFlow
	JAX
	MPI
)

var frameworkNames = names[Framework]{"", "pytorch", "tensorflow", "jax", "mpi"}

// framework is what a framework asks of a job.
type framework struct {
	elastic     bool
	ranksPerGPU bool
	// roles, if any, are the only names that its members' tasks may have.
	roles []string
	// leaders are the tasks that lead, in order of preference, where the job names
	// none. The empty name is the first task that is no helper.
	leaders []string
}

var frameworks = []framework{
	NoFramework: {elastic: true},
	PyTorch:     {elastic: true, ranksPerGPU: true},
	// A task with the default name is the workers.
	TensorFlow: {roles: []string{"chief", "worker", "ps", "evaluator", DefaultTaskName}, leaders: []string{"chief", "worker", DefaultTaskName}},
	JAX:        {ranksPerGPU: true},
	MPI:        {leaders: []string{""}},
}

func (f Framework) row() *framework { return &frameworks[min(int(f), len(frameworks)-1)] }

func (f *framework) leader(s *JobSpec) int {
	for _, name := range f.leaders {
		if i := slices.IndexFunc(s.Tasks, func(t TaskSpec) bool { return !t.Helper && (name == "" || t.Name == name) }); i >= 0 {
			return i
		}
	}
	return -1
}

func (f *framework) validate(s *JobSpec) *SpecError {
	if int(s.Framework) >= len(frameworks) {
		return invalid("framework", "%v is not a framework", s.Framework)
	}
	for i := range s.Tasks {
		switch task := &s.Tasks[i]; {
		case task.MinCount > 0 && !f.elastic:
			return s.inTask(i, invalid("min_count", "a %v job cannot be elastic", s.Framework))
		case f.roles != nil && !task.Helper && !slices.Contains(f.roles, task.Name):
			return s.inTask(i, invalid("name", "a task of a %v job is a helper, or one of %s", s.Framework, strings.Join(f.roles, ", ")))
		}
	}
	if f.leaders != nil && s.LeaderTask() < 0 {
		return invalid("framework", "a %v job needs a task named %s", s.Framework, strings.Join(f.leaders[:2], " or "))
	}
	return nil
}

func (f Framework) String() string { return frameworkNames.of(f) }

// MarshalText implements [encoding.TextMarshaler].
func (f Framework) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Framework) UnmarshalText(text []byte) error { return frameworkNames.parse(text, f) }

// LaunchMode says how many processes an instance has under a framework.
type LaunchMode uint8

// The modes.
const (
	LaunchNode LaunchMode = iota // one, which may start ranks of its own
	LaunchGPU                    // one rank for each GPU
)

var launchModes = names[LaunchMode]{"node", "gpu"}

func (m LaunchMode) String() string { return launchModes.of(m) }

// MarshalText implements [encoding.TextMarshaler].
func (m LaunchMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *LaunchMode) UnmarshalText(text []byte) error { return launchModes.parse(text, m) }
