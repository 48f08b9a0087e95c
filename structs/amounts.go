package structs

import (
	"cmp"
	"slices"
)

// Amounts is so much of each resource that queues share out.
type Amounts struct {
	CPUs   MilliCPU `json:"cpus,omitempty"`
	Memory Bytes    `json:"memory,omitempty"`
	GPUs   MilliGPU `json:"gpus,omitempty"`
}

// Resource is one of the fields of Amounts.
type Resource int

// The resources, for ranging over.
const (
	ResourceCPUs Resource = iota
	ResourceMemory
	ResourceGPUs
	Resources = iota
)

func (r Resource) String() string { return [...]string{"cpus", "memory", "gpus"}[r] }

// Format spells an amount of r as users write it.
func (r Resource) Format(amount int64) string {
	if r == ResourceMemory {
		return Bytes(amount).Rounded()
	}
	return formatThousandths(amount)
}

// Vector lists the amounts by Resource.
func (a Amounts) Vector() [Resources]int64 {
	return [...]int64{int64(a.CPUs), int64(a.Memory), int64(a.GPUs)}
}

// Plus adds n times b, where n may be negative.
func (a Amounts) Plus(b Amounts, n int) Amounts {
	return Amounts{a.CPUs + b.CPUs*MilliCPU(n), a.Memory + b.Memory*Bytes(n), a.GPUs + b.GPUs*MilliGPU(n)}
}

// Amounts is what one instance asks for.
func (t *TaskSpec) Amounts() Amounts { return Amounts{t.CPUs, t.Memory, t.GPUs} }

// Amounts is what g holds.
func (g *Grant) Amounts() Amounts {
	held := Amounts{CPUs: g.CPUAmount(), Memory: g.TotalMemory()}
	for _, gpu := range g.GPUs {
		held.GPUs += gpu.Share
	}
	return held
}

// Amounts is all that h has.
func (h *Hardware) Amounts() Amounts {
	return Amounts{MilliCPU(h.CPUs.Len()) * WholeCPU, h.Memory(), MilliGPU(len(h.GPUs)) * WholeGPU}
}

// ModelOf names the model of a grant's first GPU, or nothing if it has none.
func (h *Hardware) ModelOf(g *Grant) string {
	for _, gpu := range g.GPUs {
		if at := h.GPUPosition(gpu.ID); at >= 0 {
			return h.GPUs[at].Model
		}
	}
	return ""
}

// Holdings is amounts, with the GPUs among them counted by model too.
type Holdings struct {
	Amounts
	Models []ModelShare // ordered by model, with no zeros; shared between copies
}

// ModelShare is so many GPUs of one model.
type ModelShare struct {
	Model string
	GPUs  MilliGPU
}

// NewHoldings returns amounts whose GPUs are all of one model.
func NewHoldings(amounts Amounts, model string) Holdings {
	if amounts.GPUs == 0 {
		return Holdings{Amounts: amounts}
	}
	return Holdings{amounts, []ModelShare{{model, amounts.GPUs}}}
}

// Plus adds n times other, where n may be negative.
func (h Holdings) Plus(other Holdings, n int) Holdings {
	h.Amounts = h.Amounts.Plus(other.Amounts, n)
	for _, share := range other.Models {
		i, found := slices.BinarySearchFunc(h.Models, share.Model, func(s ModelShare, model string) int { return cmp.Compare(s.Model, model) })
		after := i
		if share.GPUs *= MilliGPU(n); found {
			share.GPUs, after = share.GPUs+h.Models[i].GPUs, i+1
		}
		if share.GPUs == 0 {
			h.Models = slices.Concat(h.Models[:i], h.Models[after:])
		} else {
			h.Models = slices.Concat(h.Models[:i], []ModelShare{share}, h.Models[after:])
		}
	}
	return h
}

// OfModel counts the GPUs whose model a name matches, as in [GPUModels.Match].
func (h Holdings) OfModel(name string) (gpus MilliGPU) {
	for _, share := range h.Models {
		if (GPUModels{name}).Match(share.Model) {
			gpus += share.GPUs
		}
	}
	return gpus
}
