package nodeenv

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/structs"
)

// A device is a GPU with all that is known of it.
type device struct {
	structs.GPU
	Access
	integrated bool     // it is part of a CPU
	onBus      bool     // sysfs has its PCI address
	route      []string // see pciRoute

	// paths are a driver's own ratings of the PCI paths to other cards, by address,
	// and direct counts the links to other devices.
	paths  map[string]structs.LinkScore
	direct map[structs.GPUID]int

	viaNVML bool
	kfdID   string // AMD's number for it in KFD's files
}

// findings are what one vendor's driver shows.
type findings struct {
	devices  []device
	problems []Problem
	// files lead to the vendor's GPUs, including those that cannot be used.
	files []DeviceFile
	// explained are the addresses of the cards that a problem is about.
	explained []string
}

// withhold gives up on a card, and says why.
func (f *findings) withhold(address string, problem Problem) {
	f.problems, f.explained = append(f.problems, problem), append(f.explained, address)
}

// findGPUs asks all the drivers at once.
func (m *Machine) findGPUs(ctx context.Context, openCLCPU bool) {
	cards := m.root.gpuCards()
	view := survey{m.root, m.drivers, m.Hardware.NUMA}
	finders := []struct {
		vendor structs.Vendor
		find   func(context.Context, []card) findings
	}{{structs.NVIDIA, view.findNVIDIA}, {structs.AMD, view.findAMD}, {structs.Intel, view.findIntel}}

	found := make([]findings, len(finders))
	var running sync.WaitGroup
	for i, finder := range finders {
		own := slices.DeleteFunc(slices.Clone(cards), func(c card) bool { return c.vendor() != finder.vendor })
		running.Go(func() { found[i] = m.await(ctx, finder.vendor, own, finder.find) })
	}
	listed, problems := m.drivers.findOpenCL(ctx, openCLCPU)
	running.Wait()

	var explained []string
	for _, f := range found {
		m.GPUFiles = append(m.GPUFiles, f.files...)
		m.Problems = append(m.Problems, f.problems...)
		explained = append(explained, f.explained...)
		m.devices = append(m.devices, f.devices...)
	}
	m.Problems = append(m.Problems, problems...)
	m.mergeOpenCL(listed, cards)
	for _, c := range cards {
		if c.vendor() != "" {
			m.GPUFiles = append(m.GPUFiles, drmFiles(m.root.pciDevice(c.address))...)
		}
		if !slices.Contains(explained, c.address) && !slices.ContainsFunc(m.devices, func(d device) bool { return d.PCI == c.address }) {
			m.Problems = append(m.Problems, c.unusable())
		}
	}
	if m.root.live() {
		m.dropUnreachable()
	}
	m.publishGPUs()
}

// A survey is all that a vendor's finder sees. It shares nothing with the machine
// that changes, as a finder that hangs is left behind.
type survey struct {
	root    tree
	drivers drivers
	numa    []structs.NUMANode
}

// await gives a finder its time. Even a read of a driver's files can hang.
func (m *Machine) await(ctx context.Context, vendor structs.Vendor, cards []card, find func(context.Context, []card) findings) findings {
	done := make(chan findings, 1)
	go func() { done <- find(ctx, cards) }()
	limit := 2 * m.drivers.patience // so that a probe's own time runs out first
	var lost findings
	select {
	case found := <-done:
		return found
	case <-ctx.Done():
	case <-time.After(limit):
		lost.abandon(cards, serious("look for the cause in `dmesg`, and reboot", "no %s GPU is offered, because the driver hung for %v", vendor, limit))
	}
	return lost
}

// abandon explains whichever of a vendor's cards end up unlisted.
func (f *findings) abandon(cards []card, problem Problem) {
	f.problems = append(f.problems, problem)
	for _, c := range cards {
		f.explained = append(f.explained, c.address)
	}
}

// unusable describes a card that no driver has listed.
func (c card) unusable() Problem {
	state := "has no driver"
	if c.driver != "" {
		state = "cannot compute under its driver, " + c.driver
	}
	problem := Problem{What: fmt.Sprintf("%s at %s %s, so it is not offered", c.model(), c.address, state)}
	switch {
	case c.driver == "vfio-pci" || c.driver == "pci-stub":
		problem.What = fmt.Sprintf("%s at %s is kept for virtual machines by %s, so it is not offered", c.model(), c.address, c.driver)
	case c.vendor() == structs.NVIDIA:
		problem.Fix, problem.Serious = "install NVIDIA's driver, and see that `nvidia-smi` lists the card", true
	case c.vendor() == structs.AMD && c.driver != "radeon":
		problem.Fix, problem.Serious = "load amdgpu, and see that `rocminfo` lists the card", true
	case c.vendor() == structs.Intel && !c.accelerator:
		problem.Fix, problem.Serious = "load i915 or xe", !c.onChip()
	default:
		problem.Fix = "install an OpenCL driver for it, if there is one"
	}
	return problem
}

// publishGPUs turns the devices into Hardware.GPUs and Access.
func (m *Machine) publishGPUs() {
	m.Access = map[structs.GPUID]Access{}
	ordinals := map[structs.Vendor]int{}
	for i := range m.devices {
		d := &m.devices[i]
		for base, n := d.ID, 2; m.hasGPU(d.ID); n++ { // a driver may repeat itself
			d.ID, d.UUID = base+structs.GPUID("-"+strconv.Itoa(n)), ""
		}
		if d.onBus = d.PCI != "" && m.root.pciDevice(d.PCI).has("."); d.onBus {
			d.route = m.root.pciRoute(d.PCI)
			if numa := m.locality(m.root.pciDevice(d.PCI)); numa != structs.NoNUMA {
				d.NUMA = numa
			}
		}
		d.Ordinal = ordinals[d.Vendor]
		ordinals[d.Vendor]++
		m.Access[d.ID] = d.Access
		m.GPUFiles = slices.Concat(m.GPUFiles, d.Files, d.Shared)
	}
	for i := range m.devices {
		m.devices[i].Links = m.links(&m.devices[i])
		m.Hardware.GPUs = append(m.Hardware.GPUs, m.devices[i].GPU)
	}
	slices.SortFunc(m.GPUFiles, func(a, b DeviceFile) int { return cmp.Compare(a.Path, b.Path) })
	m.GPUFiles = slices.Compact(m.GPUFiles)

	offered := m.defaultGPUs()
	for i, d := range m.devices {
		if !slices.Contains(offered, i) {
			m.note("name it in --gpus to offer it", "GPU %d, %s, is not offered by default, being part of the CPU or past the limit of %d", i, d.Model, structs.MaxGPUs)
		}
	}
}

func (m *Machine) hasGPU(id structs.GPUID) bool {
	_, found := m.Access[id]
	return found
}

// links scores the paths from one device to each, with zero for itself.
func (m *Machine) links(from *device) []structs.LinkScore {
	if len(m.devices) == 1 {
		return nil
	}
	scores := make([]structs.LinkScore, len(m.devices))
	for i := range m.devices {
		if to := &m.devices[i]; to != from {
			direct := min(from.direct[to.ID], to.direct[from.ID])
			scores[i] = cmp.Or(from.paths[to.PCI], m.pciScore(from, to)) + structs.LinkDirect*structs.LinkScore(direct)
		}
	}
	return scores
}

// addressID names a GPU that has no UUID. Unlike its minor number, its slot stays
// the same across reboots.
func addressID(vendor structs.Vendor, address string) structs.GPUID {
	return structs.GPUID(string(vendor) + "-" + address)
}
