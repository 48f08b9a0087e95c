package nodeenv

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/structs"
)

const (
	pciFolder  = "/sys/bus/pci/devices"
	rdmaFolder = "/sys/class/infiniband"
)

// The PCI base classes that GPUs are in.
const (
	classDisplay     = 0x03
	classAccelerator = 0x12
)

// pciVendors leaves out the makers of BMCs' and virtual machines' displays.
var pciVendors = map[int64]structs.Vendor{0x10de: structs.NVIDIA, 0x1002: structs.AMD, 0x8086: structs.Intel}

// serverDisplays are the chips of a GPU vendor that only drive a server's console:
// ATI's Rage XL and ES1000.
var serverDisplays = []string{"1002:4752", "1002:515e"}

// A card is a PCI device that may be a GPU.
type card struct {
	address          string // "0000:3b:00.0"
	vendorID, device int64
	accelerator      bool
	driver           string // empty if none is bound
}

func (c card) vendor() structs.Vendor { return pciVendors[c.vendorID] }

func (c card) ids() string { return fmt.Sprintf("%04x:%04x", c.vendorID, c.device) }

func (t tree) pciDevice(address string) tree { return t.sub(pciFolder).sub(address) }

// gpuCards lists the accelerators, and the display devices of the GPU vendors, in
// PCI order.
func (t tree) gpuCards() []card {
	var cards []card
	for _, address := range t.names(pciFolder) {
		folder := t.pciDevice(address)
		class, _ := folder.number("class")
		if class>>16 != classDisplay && class>>16 != classAccelerator {
			continue
		}
		c := card{address: address, accelerator: class>>16 == classAccelerator}
		c.vendorID, _ = folder.number("vendor")
		c.device, _ = folder.number("device")
		_, c.driver = path.Split(folder.link("driver"))
		if c.accelerator || c.vendor() != "" && !slices.Contains(serverDisplays, c.ids()) {
			cards = append(cards, c)
		}
	}
	return cards
}

// model names a PCI device from the PCI database, if this machine has a copy.
func (c card) model() string {
	brand := map[structs.Vendor]string{structs.NVIDIA: "NVIDIA", structs.AMD: "AMD", structs.Intel: "Intel"}[c.vendor()]
	name := cmp.Or(pciName(pciDatabase(), c.vendorID, c.device), "device "+c.ids())
	return strings.TrimSpace(brand + " " + name)
}

var pciDatabase = sync.OnceValue(func() string {
	var live tree
	return cmp.Or(live.text("/usr/share/misc/pci.ids"), live.text("/usr/share/hwdata/pci.ids"))
})

// pciName looks in a database where each vendor's devices are indented below it.
func pciName(database string, vendor, device int64) string {
	_, devices, _ := strings.Cut(database, fmt.Sprintf("\n%04x  ", vendor))
	_, devices, _ = strings.Cut(devices, "\n")
	prefix := fmt.Sprintf("\t%04x  ", device)
	for line := range strings.Lines(devices) {
		if name, found := strings.CutPrefix(line, prefix); found {
			return strings.TrimSpace(name)
		}
		if line[0] != '\t' && line[0] != '#' {
			break
		}
	}
	return ""
}

// locality finds the NUMA node of a device from its folder. Where the firmware
// names none, or one that is a GPU's own memory, the nearby CPUs may still tell.
func (m *Machine) locality(device tree) structs.NUMAID {
	if id, known := device.number("numa_node"); known && m.Hardware.NUMAPosition(structs.NUMAID(id)) >= 0 {
		return structs.NUMAID(id)
	}
	nearby := device.cpus("local_cpulist", "local_cpus").Intersect(m.Hardware.CPUs)
	for _, node := range m.Hardware.NUMA {
		if !nearby.IsZero() && node.CPUs.Covers(nearby) {
			return node.ID
		}
	}
	return structs.NoNUMA
}

// pciRoute lists the host bridge, the root port and the switch ports that lead to
// a device.
func (t tree) pciRoute(address string) []string {
	steps := strings.Split(t.sub(pciFolder).link(address), "/")
	bridge := slices.IndexFunc(steps, func(step string) bool { return strings.HasPrefix(step, "pci") })
	if bridge < 0 {
		return nil
	}
	return steps[bridge : len(steps)-1]
}

// pciScore rates the PCI path between two devices.
func (m *Machine) pciScore(a, b *device) structs.LinkScore {
	shared := 0
	for shared < min(len(a.route), len(b.route)) && a.route[shared] == b.route[shared] {
		shared++
	}
	switch {
	case a.PCI != "" && a.PCI == b.PCI:
		return structs.LinkSameBoard
	case shared > 1 && max(len(a.route), len(b.route)) <= shared+1:
		return structs.LinkOneSwitch
	case shared > 1:
		return structs.LinkSwitches
	case shared == 1:
		return structs.LinkHostBridge
	case a.NUMA == b.NUMA || m.sameSocket(a.NUMA, b.NUMA):
		return structs.LinkSameSocket
	}
	return structs.LinkCrossSocket
}

func (m *Machine) sameSocket(a, b structs.NUMAID) bool {
	cores := m.Hardware.Cores
	i := slices.IndexFunc(cores, func(core structs.Core) bool { return core.NUMA == a })
	return i >= 0 && slices.ContainsFunc(cores, func(core structs.Core) bool { return core.NUMA == b && core.Socket == cores[i].Socket })
}

// readRDMA lists the adapters that are hardware, and not the software ones.
func (m *Machine) readRDMA() {
	for _, name := range m.root.names(rdmaFolder) {
		adapter := m.root.sub(rdmaFolder).sub(name)
		// The adapter's own folder is DEVICE/infiniband/NAME.
		for _, parent := range []string{adapter.link("device"), path.Dir(path.Dir(adapter.link(".")))} {
			if address := path.Base(parent); address != "." && m.root.pciDevice(address).has("class") {
				m.Hardware.RDMA = append(m.Hardware.RDMA, structs.RDMAAdapter{Name: name, PCI: address, NUMA: m.locality(m.root.pciDevice(address))})
				break
			}
		}
	}
}
