package structs

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// TaskSpec is one command with its resources, run Count times. Resources are for
// each instance.
type TaskSpec struct {
	Name    string  `json:"name,omitempty"`
	Command Command `json:"command"`
	Count   *int    `json:"count,omitempty"`

	CPUs      MilliCPU   `json:"cpus,omitempty"`
	Memory    Bytes      `json:"memory,omitempty"`
	GPUs      MilliGPU   `json:"gpus,omitempty"`
	GPUModels GPUModels  `json:"gpu_model,omitempty"`
	GPUMemory Bytes      `json:"gpu_memory,omitempty"` // the least that it needs of each GPU
	NUMA      NUMAPolicy `json:"numa,omitempty"`
	// Ports maps names to port numbers, where 0 asks for any free one.
	Ports map[string]int `json:"ports,omitempty"`

	// Require maps labels and discovered attributes to a [Requirement].
	Require   map[string]string `json:"require,omitempty"`
	PerNode   int               `json:"per_node,omitempty"` // at most this many instances on a node
	Exclusive bool              `json:"exclusive,omitempty"`

	Grace   *Duration         `json:"grace,omitempty"` // from Signal to the kill
	Signal  Signal            `json:"signal,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`

	// Indexes names the instances, in place of 0 to Count-1.
	Indexes Ranges `json:"indexes,omitempty"`
	// Grid gives each instance one combination of values, as variables.
	Grid Grid `json:"grid,omitempty"`
	// MinCount makes the task elastic: it runs with as few as this.
	MinCount int `json:"min_count,omitempty"`
	// Leader ends the job when this task's first instance ends, with its outcome.
	Leader bool `json:"leader,omitempty"`
	// Helper has no rank, restarts alone, and is stopped when the rest ends.
	Helper bool       `json:"helper,omitempty"`
	Launch LaunchMode `json:"launch,omitempty"`

	Venv   string `json:"venv,omitempty"`
	Stdout string `json:"stdout,omitempty"` // also write the stream to this path
	Stderr string `json:"stderr,omitempty"`
	// IdleTimeout stops it after this long with nothing going on.
	IdleTimeout Duration `json:"idle_timeout,omitempty"`

	// OriginalCount is, in a retry of some instances, the Count of the job that first
	// ran them. They are told that one, so that each takes the same part of the work.
	OriginalCount int `json:"original_count,omitempty"`
}

// Defaults of a task.
const (
	DefaultTaskName     = "main"
	DefaultMemoryPerCPU = 2 * GiB
	DefaultGrace        = 30 * Second
)

// Limits of a task.
const (
	// MinMemory is about the least in which the kernel can start a program.
	MinMemory = 4 * MiB
	// MaxPorts and MaxRequirements bound the work of checking one node.
	MaxPorts        = 64
	MaxRequirements = 64
)

// NUMAPolicy says how much a task cares that its CPUs, memory and GPUs are near
// one another.
type NUMAPolicy uint8

// The policies.
const (
	NUMAPrefer  NUMAPolicy = iota // as local as the chosen node allows
	NUMARequire                   // wait for the fewest NUMA nodes that could hold it, local to its GPUs
	NUMAIgnore
)

var numaPolicies = names[NUMAPolicy]{"prefer", "require", "ignore"}

func (p NUMAPolicy) String() string { return numaPolicies.of(p) }

// MarshalText implements [encoding.TextMarshaler].
func (p NUMAPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *NUMAPolicy) UnmarshalText(text []byte) error { return numaPolicies.parse(text, p) }

// PortNames lists the task's ports in the order of [Grant.Ports].
func (t *TaskSpec) PortNames() []string { return slices.Sorted(maps.Keys(t.Ports)) }

// DefaultMemory is the memory that goes with cpus when a task states none.
func DefaultMemory(cpus MilliCPU) Bytes {
	return max(DefaultMemoryPerCPU/MiB*Bytes(cpus)/Bytes(WholeCPU)*MiB, MinMemory)
}

func (t *TaskSpec) setDefaults() {
	setDefault(&t.Name, DefaultTaskName)
	if t.Count == nil {
		t.Count = new(cmp.Or(t.Indexes.Len(), t.Grid.Size()))
	}
	if t.Grace == nil {
		t.Grace = new(DefaultGrace)
	}
	setDefault(&t.Signal, DefaultSignal)
	if t.GPUs == 0 {
		setDefault(&t.CPUs, WholeCPU)
	}
}

func (t *TaskSpec) validate() *SpecError {
	switch {
	case CheckName(t.Name) != nil:
		return invalid("name", "%w", CheckName(t.Name))
	case t.Command.validate() != nil:
		return invalid("command", "%w", t.Command.validate())
	case t.PerNode < 0:
		return invalid("per_node", "it cannot be negative")
	case *t.Grace < 0:
		return invalid("grace", "it cannot be negative")
	case t.Signal.validate() != nil:
		return invalid("signal", "%w", t.Signal.validate())
	case t.IdleTimeout < 0:
		return invalid("idle_timeout", "it cannot be negative")
	}
	for _, path := range [][2]string{{"workdir", t.Workdir}, {"venv", t.Venv}, {"stdout", t.Stdout}, {"stderr", t.Stderr}} {
		if strings.ContainsRune(path[1], 0) {
			return invalid(path[0], "it has a NUL byte")
		}
	}
	for _, check := range []func() *SpecError{t.validateInstances, t.validateResources, t.validatePorts, t.validateRequire} {
		if err := check(); err != nil {
			return err
		}
	}
	return validateEnv(t.Env)
}

// Instances returns the indexes of the task's instances.
func (t *TaskSpec) Instances() Ranges {
	if len(t.Indexes) > 0 {
		return t.Indexes
	}
	return Span(0, *t.Count)
}

func (t *TaskSpec) validateInstances() *SpecError {
	all := t.Instances()
	switch {
	case t.Grid.validate() != nil:
		return invalid("grid", "%w", t.Grid.validate())
	case *t.Count < 0:
		return invalid("count", "it cannot be negative")
	case t.OriginalCount != 0 && (t.OriginalCount < *t.Count || t.OriginalCount > MaxInstances):
		return invalid("original_count", "%d is not from the count, %d, to %d", t.OriginalCount, *t.Count, MaxInstances)
	case all.Len() != *t.Count:
		return invalid("count", "it is %d, and indexes names %d instances: leave it out", *t.Count, all.Len())
	case len(t.Indexes) > 0 && all[len(all)-1].Last > MaxIndex:
		return invalid("indexes", "the highest index is %d", MaxIndex)
	case len(t.Grid) > 0 && len(all) > 0 && all[len(all)-1].Last >= t.Grid.Size():
		return invalid("grid", "it has %d combinations, which is too few for instance %d", t.Grid.Size(), all[len(all)-1].Last)
	case t.MinCount < 0 || t.MinCount > *t.Count:
		return invalid("min_count", "%d is not from 1 to the count, %d", t.MinCount, *t.Count)
	}
	return nil
}

func (t *TaskSpec) validateResources() *SpecError {
	switch {
	case t.CPUs < 0 || t.CPUs > MaxCPUs*WholeCPU:
		return invalid("cpus", "%v is not from 0.001 to %d, for one instance", t.CPUs, MaxCPUs)
	case t.Memory != 0 && t.Memory < MinMemory:
		return invalid("memory", "%v is too little to start a program in: the least is %v", t.Memory, MinMemory)
	case t.GPUs < 0 || t.GPUs > MaxGPUs*WholeGPU:
		return invalid("gpus", "%v is not from 0 to %d, for one instance", t.GPUs, MaxGPUs)
	case t.GPUs > WholeGPU && !t.GPUs.Whole():
		return invalid("gpus", "%v is neither a whole number nor a fraction of one GPU", t.GPUs)
	case t.GPUs == 0 && len(t.GPUModels) > 0:
		return invalid("gpu_model", "the task asks for no GPU: set gpus too")
	case t.GPUs == 0 && t.GPUMemory != 0:
		return invalid("gpu_memory", "the task asks for no GPU: set gpus too")
	case t.GPUModels.validate() != nil:
		return invalid("gpu_model", "%w", t.GPUModels.validate())
	case t.NUMA > NUMAIgnore:
		return invalid("numa", "%v is not a policy", t.NUMA)
	}
	return nil
}

var portNamePattern = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func (t *TaskSpec) validatePorts() *SpecError {
	if len(t.Ports) > MaxPorts {
		return invalid("ports", "a task has at most %d", MaxPorts)
	}
	var fixed Ranges
	for _, name := range t.PortNames() {
		switch port := t.Ports[name]; {
		case !portNamePattern.MatchString(name):
			return invalid("ports", "%q cannot be part of a variable's name: use a-z, 0-9 and _", name)
		case port < 0 || port > MaxPort:
			return invalid("ports", "%s: %d is not from 1 to %d, or 0 for any", name, port, MaxPort)
		case fixed.Contains(port):
			return invalid("ports", "port %d is named twice", port)
		case port != 0:
			fixed = fixed.With(port)
		}
	}
	return nil
}

func (t *TaskSpec) validateRequire() *SpecError {
	if len(t.Require) > MaxRequirements {
		return invalid("require", "a task has at most %d requirements", MaxRequirements)
	}
	for name, text := range t.Require {
		if _, err := ParseRequirement(name, text); err != nil {
			return invalid("require", "%w", err)
		}
	}
	return nil
}
