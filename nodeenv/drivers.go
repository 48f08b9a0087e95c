package nodeenv

import (
	"time"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/nodeenv/opencl"
	"github.com/muster/muster/nodeenv/probe"
)

// drivers are the probes that load vendors' libraries. Each is nil where it cannot
// be used: in a build without cgo, and on a dump.
type drivers struct {
	listNVIDIA  *probe.Probe[struct{}, nvidia.Inventory]
	watchNVIDIA *probe.Probe[nvidia.Watchlist, nvidia.Report]
	listOpenCL  *probe.Probe[string, []opencl.Device]

	// patience is how long a driver may take to answer, and interval how often the
	// monitor asks it.
	patience, interval time.Duration
}

// Eight GPUs that no persistence daemon keeps awake take NVML about 20 s to start.
const driverPatience = time.Minute

// fileDrivers load no library.
var fileDrivers = drivers{patience: driverPatience, interval: time.Second}
