package nodeenv

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/nodeenv/opencl"
	"github.com/muster/muster/structs"
)

// cpuVendor is the vendor of OpenCL's CPU devices. Their makers' names would have
// them taken for those makers' GPUs.
const cpuVendor structs.Vendor = "cpu"

// openCLDrivers lists the libraries that OpenCL's loader would load.
func openCLDrivers() []string {
	var live tree
	libraries := filepath.SplitList(os.Getenv("OCL_ICD_FILENAMES"))
	switch place := cmp.Or(os.Getenv("OCL_ICD_VENDORS"), os.Getenv("OPENCL_VENDOR_PATH"), "/etc/OpenCL/vendors"); {
	case strings.HasSuffix(place, ".icd"):
		libraries = append(libraries, cmp.Or(live.text(place), live.sub("/etc/OpenCL/vendors").text(place)))
	case strings.Contains(filepath.Base(place), ".so"):
		libraries = append(libraries, place)
	default:
		for _, name := range live.names(place) {
			if strings.HasSuffix(name, ".icd") {
				libraries = append(libraries, live.sub(place).text(name))
			}
		}
	}
	slices.Sort(libraries)
	return slices.DeleteFunc(slices.Compact(libraries), func(library string) bool { return library == "" })
}

func isPoCL(library string) bool { return strings.HasPrefix(filepath.Base(library), "libpocl") }

// findOpenCL gives each driver a process of its own, so that a broken one costs
// only its own devices.
func (d drivers) findOpenCL(ctx context.Context, withCPUs bool) ([]opencl.Device, []Problem) {
	var libraries []string
	if d.listOpenCL != nil {
		// PoCL is slow to start, and any GPU that it has is another driver's too.
		libraries = slices.DeleteFunc(openCLDrivers(), func(library string) bool { return !withCPUs && isPoCL(library) })
	}
	listed, failures := make([][]opencl.Device, len(libraries)), make([]error, len(libraries))
	var running sync.WaitGroup
	for i, library := range libraries {
		running.Go(func() { listed[i], failures[i] = d.listOpenCL.Ask(ctx, library, d.patience) })
	}
	running.Wait()

	var problems []Problem
	for i, err := range failures {
		if err != nil {
			problems = append(problems, serious("see that `clinfo` works, or remove the driver's .icd file", "the OpenCL driver %s lists nothing: %v", libraries[i], err))
		}
	}
	var devices []opencl.Device
	for _, next := range slices.Concat(listed...) {
		// Two names may lead to one driver, and two drivers to the one CPU.
		repeated := slices.ContainsFunc(devices, func(seen opencl.Device) bool {
			return seen == next || seen.CPU && next.CPU && seen.Platform != next.Platform
		})
		if !repeated && (withCPUs || !next.CPU) {
			devices = append(devices, next)
		}
	}
	if withCPUs && !slices.ContainsFunc(devices, func(device opencl.Device) bool { return device.CPU }) {
		fix := "install a driver such as PoCL, and use a muster that was built with cgo"
		if slices.ContainsFunc(libraries, isPoCL) {
			fix = "PoCL is installed, but lists none if it cannot write its cache: make $HOME writable, or set POCL_CACHE_DIR to a folder that is"
		}
		problems = append(problems, serious(fix, "--opencl-cpu is given, but OpenCL lists no CPU device"))
	}
	return devices, problems
}

// mergeOpenCL adds what OpenCL knows to the devices that their own drivers have
// listed, and adds those that only OpenCL lists.
func (m *Machine) mergeOpenCL(listed []opencl.Device, cards []card) {
	for _, seen := range listed {
		vendor := openCLVendor(seen)
		same := m.sameDevices(seen, vendor)
		for _, d := range same {
			d.complete(seen)
		}
		// A card that its own driver has failed stays out: tasks could not be kept from it.
		native := slices.ContainsFunc(cards, func(c card) bool {
			return c.vendor() == vendor && (!c.accelerator || vendor != structs.Intel) && (seen.PCI == "" || seen.PCI == c.address)
		})
		if len(same) > 0 || native {
			continue
		}
		id := cmp.Or(seen.UUID, seen.PCI)
		if id == "" || seen.CPU {
			id = fmt.Sprintf("%s-%d", strings.Join(plainWords(seen.Platform), "-"), seen.Index)
		}
		d := device{GPU: structs.GPU{ID: structs.GPUID("opencl-" + id), Vendor: vendor, NUMA: structs.NoNUMA, PCI: seen.PCI}}
		if seen.PCI != "" {
			d.Files = drmFiles(m.root.pciDevice(seen.PCI))
		}
		d.complete(seen)
		m.devices = append(m.devices, d)
	}
}

// sameDevices finds what OpenCL lists among the devices that are known already. A
// card stands for all its partitions.
func (m *Machine) sameDevices(seen opencl.Device, vendor structs.Vendor) []*device {
	var same, unmatched []*device
	for i := range m.devices {
		d := &m.devices[i]
		switch {
		case seen.CPU:
		case seen.UUID != "" && strings.HasSuffix(string(d.ID), seen.UUID), seen.PCI != "" && seen.PCI == d.PCI:
			same = append(same, d)
		case d.Vendor == vendor && d.OpenCLVersion == "":
			unmatched = append(unmatched, d)
		}
	}
	// An old driver does not say where a device is, and AMD's leaves out the domain.
	if len(same) == 0 && len(unmatched) > 0 && (seen.PCI == "" || !m.root.pciDevice(seen.PCI).has("class")) {
		return unmatched[:1]
	}
	return same
}

// complete fills in what is still unknown. Of two drivers for one device, the one
// with the newer OpenCL counts.
func (d *device) complete(seen opencl.Device) {
	d.OpenCLVersion = max(d.OpenCLVersion, seen.Version)
	d.Driver = cmp.Or(d.Driver, seen.Driver)
	if d.Model == "" || strings.Contains(d.Model, " device ") { // see card.model
		d.Model = cmp.Or(seen.Name, d.Model)
	}
	if d.Parent == "" {
		d.Memory = cmp.Or(d.Memory, min(max(seen.Memory, 0), structs.PiB))
		d.ComputeUnits = cmp.Or(d.ComputeUnits, seen.ComputeUnits)
	}
}

func openCLVendor(seen opencl.Device) structs.Vendor {
	if seen.CPU {
		return cpuVendor
	}
	return cmp.Or(pciVendors[seen.VendorID], structs.Vendor(cmp.Or(plainWords(seen.Vendor)...)), "unknown")
}

var plainWord = regexp.MustCompile(`[a-z0-9]+`)

func plainWords(text string) []string { return plainWord.FindAllString(strings.ToLower(text), -1) }
