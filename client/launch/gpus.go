package launch

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
)

// selector is how one vendor's libraries are told which GPUs to use.
type selector struct {
	vendor   structs.Vendor
	variable string
	none     string    // the value that hides them all
	ordering variables // makes the library number GPUs as package nodeenv does
}

var selectors = []selector{
	{structs.NVIDIA, "CUDA_VISIBLE_DEVICES", "", variables{"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}},
	{structs.AMD, "ROCR_VISIBLE_DEVICES", "", nil},
	// To Level Zero an empty mask is no mask, so this names a GPU that no node has.
	{structs.Intel, "ZE_AFFINITY_MASK", strconv.Itoa(structs.MaxGPUs), variables{
		"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE",
	}},
}

// visibility shows a task its own GPUs and hides the rest. It sets as few vendors'
// variables as it can: HIP obeys CUDA's too, and some frameworks refuse to run
// with both.
func (n *Node) visibility(grant *structs.Grant, filtered bool) variables {
	all := n.Machine.Hardware.GPUs
	has := func(vendor structs.Vendor, granted bool) bool {
		return slices.ContainsFunc(all, func(gpu structs.GPU) bool { return gpu.Vendor == vendor && (!granted || grant.HasGPU(gpu.ID)) })
	}
	env := variables{}
	for _, s := range selectors {
		switch {
		case has(s.vendor, true):
			env[s.variable] = n.selection(s.vendor, grant, filtered)
			maps.Copy(env, s.ordering)
		case s.vendor == structs.NVIDIA && has(structs.AMD, true):
		case s.vendor == structs.NVIDIA, has(s.vendor, false) && (!filtered || len(grant.GPUs) == 0):
			env[s.variable] = s.none
		}
	}
	return env
}

// selection lists one vendor's GPUs of a grant. Behind a device filter they are
// numbered from 0, which every program can parse. Otherwise only a UUID is sure.
func (n *Node) selection(vendor structs.Vendor, grant *structs.Grant, filtered bool) string {
	var numbers, names []string
	for _, gpu := range n.Machine.Hardware.GPUs {
		if gpu.Vendor != vendor || !grant.HasGPU(gpu.ID) {
			continue
		}
		access := n.Machine.Access[gpu.ID]
		numbers = append(numbers, strconv.Itoa(len(numbers)))
		names = append(names, cmp.Or(access.UUID, strconv.Itoa(access.Ordinal)))
		// CUDA takes a MIG instance only by its UUID.
		if len(access.Files) == 0 || vendor == structs.NVIDIA && gpu.Parent != "" {
			filtered = false
		}
	}
	if filtered {
		names = numbers
	}
	return strings.Join(names, ",")
}

// openCLVariables pass on where the agent found OpenCL's drivers, without which a
// task would not see the device that it was given.
func openCLVariables(grant *structs.Grant) variables {
	env := variables{}
	for _, name := range []string{"OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "POCL_DEVICES", "RUSTICL_ENABLE"} {
		if value, set := os.LookupEnv(name); set && len(grant.GPUs) > 0 {
			env[name] = value
		}
	}
	return env
}
