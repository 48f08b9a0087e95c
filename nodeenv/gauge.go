package nodeenv

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/structs"
)

// A gauge reads one GPU's health and use from sysfs.
type gauge struct {
	device
	root, folder tree
	bound        bool // it had a driver at first

	joules   float64 // summed from its power, if it has no counter
	measured time.Time
}

func newGauge(root tree, d device) *gauge {
	folder := root.pciDevice(d.PCI)
	return &gauge{device: d, root: root, folder: folder, bound: folder.link("driver") != "", measured: time.Now()}
}

// asleep GPUs are left alone, as most questions would wake them.
func (g *gauge) asleep() bool { return g.folder.text("power/runtime_status") == "suspended" }

// fault returns the evidence against the GPU, if there is any.
func (g *gauge) fault() string {
	switch {
	case !g.folder.has("."):
		return "it has vanished from the PCI bus at " + g.PCI
	case g.bound && g.folder.link("driver") == "":
		return "its driver has let go of " + g.PCI
	case g.asleep():
		return ""
	case !g.answers():
		return "it no longer answers on the PCI bus at " + g.PCI
	}
	if count, _ := strconv.Atoi(g.folder.table("ras/umc_err_count", ":")["ue"]); count > 0 { // amdgpu's memory controller
		return fmt.Sprintf("uncorrectable ECC errors since the driver was loaded: %d", count)
	}
	return ""
}

// answers reads the device's class from the bus, where nobody's answer is all ones.
// The vendor id would not do, since that of a virtual function is all ones too.
func (g *gauge) answers() bool {
	const classOffset = 8
	config, err := os.Open(g.folder.path("config"))
	if err != nil {
		return true
	}
	defer config.Close()
	var class [4]byte
	_, err = config.ReadAt(class[:], classOffset)
	return err != nil || class != [4]byte{0xff, 0xff, 0xff, 0xff}
}

func (g *gauge) measure() nvidia.Report {
	report := nvidia.Report{GPU: g.ID, Processes: g.kfdProcesses()}
	elapsed := time.Since(g.measured)
	g.measured = g.measured.Add(elapsed)
	if g.Parent != "" || g.asleep() { // the rest is about the whole card
		return report
	}
	percent, _ := g.folder.number("gpu_busy_percent")
	sensors := g.folder.sensors()
	microjoules, _ := sensors.number("energy1_input")
	average, _ := sensors.number("power1_average")
	present, _ := sensors.number("power1_input")
	g.joules += float64(cmp.Or(average, present)) / 1e6 * elapsed.Seconds()
	report.Utilization, report.Joules = float64(percent)/100, cmp.Or(float64(microjoules)/1e6, g.joules)

	// KFD does not say who kept the GPU busy, so those with memory on it count alike.
	for pid, process := range report.Processes {
		process.Utilization = report.Utilization / float64(len(report.Processes))
		report.Processes[pid] = process
	}
	return report
}

// kfdProcesses returns the memory that each process has on an AMD GPU.
func (g *gauge) kfdProcesses() map[int]ProcessUse {
	if g.kfdID == "" {
		return nil
	}
	processes := map[int]ProcessUse{}
	folder := g.root.sub(kfdFolder + "/proc")
	for _, pid := range folder.numbered(".", "") {
		if size, _ := folder.number(path.Join(strconv.Itoa(pid), "vram_"+g.kfdID)); size > 0 && size < int64(structs.PiB) {
			processes[pid] = ProcessUse{Memory: structs.Bytes(size)}
		}
	}
	return processes
}
