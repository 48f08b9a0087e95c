// Package nvidia asks NVML, NVIDIA's management library, what GPUs there are and
// how they fare. It loads the library into the calling process, so it is for use
// within a probe. Without cgo it has only its types.
package nvidia

import (
	"time"

	"github.com/muster/muster/structs"
)

// Inventory is what NVML lists.
type Inventory struct {
	// NoLibrary says that NVML is not installed, which is not a fault of the driver.
	NoLibrary bool
	Cards     []Card
	// Unreadable has the cause for each card that NVML counts but cannot describe.
	Unreadable []string
}

// Card is one physical GPU.
type Card struct {
	structs.GPU
	Minor int // of /dev/nvidiaN; negative where there is no such file, as under WSL
	// Prohibited says that the card's compute mode allows no process.
	Prohibited bool

	// With MIG on, only the card's instances can be used.
	MIG       bool
	Instances []Instance

	// Paths rates the PCI path to other cards, and NVLinks counts the links to
	// them, direct or through switches. Both are by PCI address.
	Paths   map[string]structs.LinkScore
	NVLinks map[string]int
}

// Instance is a MIG device: one compute instance of one GPU instance.
type Instance struct {
	structs.GPU
	GPUInstance, ComputeInstance int
}

// Watchlist says what to watch, and how often to look.
type Watchlist struct {
	GPUs     []structs.GPU
	Interval time.Duration
}

// Report is a fault of one GPU, or else a measurement of it.
type Report struct {
	GPU   structs.GPUID
	Fault string // the evidence

	Utilization float64 // from 0 to 1
	Joules      float64 // since the driver was loaded
	Processes   map[int]Process
}

// Process is one process's use of a GPU.
type Process struct {
	Utilization float64 // from 0 to 1, of the whole GPU
	Memory      structs.Bytes
}
