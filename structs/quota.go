package structs

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Quota is the most that may be held at once. What it leaves out has no limit, and
// zero forbids.
type Quota struct {
	CPUs   *MilliCPU `json:"cpus,omitempty"`
	Memory *Bytes    `json:"memory,omitempty"`
	GPUs   *MilliGPU `json:"gpus,omitempty"`
	// GPUModels limits the GPUs of the models that each name matches.
	GPUModels map[string]MilliGPU `json:"gpu_models,omitempty"`
}

// NoLimit stands in a quota's vector for what it leaves out.
const NoLimit = math.MaxInt64

// Vector lists the limits by Resource.
func (q *Quota) Vector() [Resources]int64 {
	return [...]int64{limit(q.CPUs), limit(q.Memory), limit(q.GPUs)}
}

func limit[T ~int64](stated *T) int64 {
	if stated == nil {
		return NoLimit
	}
	return int64(*stated)
}

// IsZero reports whether q limits nothing.
func (q Quota) IsZero() bool {
	return q.CPUs == nil && q.Memory == nil && q.GPUs == nil && len(q.GPUModels) == 0
}

// Concerning returns the limits of q that more would count against.
func (q *Quota) Concerning(more Holdings) *Quota {
	part := *q
	if more.GPUs == 0 {
		part.GPUs = nil
	}
	part.GPUModels = maps.Clone(q.GPUModels)
	maps.DeleteFunc(part.GPUModels, func(name string, _ MilliGPU) bool { return more.OfModel(name) == 0 })
	return &part
}

// Exceeded names a limit that held is above, as "gpus = 64", or nothing.
func (q *Quota) Exceeded(held Holdings) string {
	for r, most := range q.Vector() {
		if held.Vector()[r] > most {
			return fmt.Sprintf("%v = %s", Resource(r), Resource(r).Format(most))
		}
	}
	if len(q.GPUModels) == 0 {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(q.GPUModels)) {
		if held.OfModel(name) > q.GPUModels[name] {
			return fmt.Sprintf("%v %s GPUs", q.GPUModels[name], name)
		}
	}
	return ""
}
