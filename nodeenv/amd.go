package nodeenv

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster/muster/structs"
)

const kfdFolder = "/sys/class/kfd/kfd"

// From the kernel's kfd_crat.h and kfd_topology.h.
const (
	heapPublic  = 1 // the GPU's memory that the CPU can reach
	heapPrivate = 2 // and the rest of it
	linkXGMI    = 11
	xgmiWeight  = 15 // of each hop
)

// A kfdNode is a NUMA node's CPUs, a GPU, or a partition of a GPU.
type kfdNode struct {
	number uint64
	folder tree
	facts  map[string]uint64
}

func (n kfdNode) isGPU() bool { return n.facts["simd_count"] > 0 }

// address is a PCI address, except that a partition has its own number in place
// of the function.
func (n kfdNode) address() (slot string, function uint64) {
	location := n.facts["location_id"]
	return fmt.Sprintf("%04x:%02x:%02x", n.facts["domain"], location>>8&0xff, location>>3&0x1f), location & 7
}

// kfdTopology finds the tree of AMD's compute driver, which may be all that a dump
// holds.
func (t tree) kfdTopology() tree {
	places := []string{kfdFolder + "/topology", "/sys/devices/virtual/kfd/kfd/topology"}
	if !t.live() {
		places = append(places, "topology", ".")
	}
	for _, place := range places {
		if t.sub(place).has("nodes") {
			return t.sub(place)
		}
	}
	return ""
}

// kfdNodes lists the nodes in order. One that a device cgroup denies has no facts.
func (t tree) kfdNodes() []kfdNode {
	topology := t.kfdTopology()
	if topology == "" {
		return nil
	}
	var nodes []kfdNode
	for _, number := range topology.numbered("nodes", "") {
		folder := topology.sub("nodes/" + strconv.Itoa(number))
		nodes = append(nodes, kfdNode{uint64(number), folder, folder.kfdFacts()})
	}
	return nodes
}

func (t tree) kfdFacts() map[string]uint64 {
	facts := map[string]uint64{}
	for name, value := range t.table("properties", " ") {
		facts[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return facts
}

// each returns the facts of a node's memory banks or links.
func (n kfdNode) each(kind string) []map[string]uint64 {
	var all []map[string]uint64
	for _, name := range n.folder.names(kind) {
		all = append(all, n.folder.sub(kind).sub(name).kfdFacts())
	}
	return all
}

// hostNodes returns KFD's numbers for the NUMA nodes that have CPUs, in order.
func hostNodes(nodes []kfdNode) []uint64 {
	var numbers []uint64
	for _, node := range nodes {
		if node.facts["cpu_cores_count"] > 0 {
			numbers = append(numbers, node.number)
		}
	}
	return numbers
}

func (t tree) kfdNUMANodes() []structs.NUMANode {
	var nodes []structs.NUMANode
	for position := range hostNodes(t.kfdNodes()) {
		nodes = append(nodes, structs.NUMANode{ID: structs.NUMAID(position)})
	}
	return nodes
}

// findAMD lists GPUs and partitions in KFD's order, which ROCm counts them in.
func (s survey) findAMD(_ context.Context, cards []card) findings {
	var found findings
	nodes := s.root.kfdNodes()
	gpus := slices.DeleteFunc(slices.Clone(nodes), func(n kfdNode) bool { return !n.isGPU() })
	ids := map[uint64]structs.GPUID{}
	for _, node := range gpus {
		d := s.describeAMD(node, gpus, cards)
		ids[node.number] = d.ID
		found.devices = append(found.devices, d)
	}
	hosts := hostNodes(nodes)
	for i, node := range gpus {
		d := &found.devices[i]
		for _, link := range node.each("io_links") {
			if host := slices.Index(hosts, link["node_to"]); host >= 0 && len(hosts) == len(s.numa) {
				d.NUMA = s.numa[host].ID
			} else if link["type"] == linkXGMI {
				d.direct[ids[link["node_to"]]] = xgmiLinks(link)
			}
		}
	}
	for _, c := range cards {
		if c.driver == "amdgpu" && len(nodes) == 0 && !s.root.live() { // a dump that left KFD out
			gpu := structs.GPU{ID: addressID(structs.AMD, c.address), Vendor: structs.AMD, Model: c.model(), NUMA: structs.NoNUMA, PCI: c.address}
			found.devices = append(found.devices, device{GPU: gpu})
		}
	}
	return found
}

// xgmiLinks counts the links that join two GPUs. KFD lists a path through a third
// GPU too, at a multiple of the weight, and gives one link's bandwidth as the least.
func xgmiLinks(link map[string]uint64) int {
	switch {
	case link["weight"] > xgmiWeight && link["weight"]%xgmiWeight == 0:
		return 0
	case link["min_bandwidth"] == 0:
		return 1
	}
	return max(1, int(link["max_bandwidth"]/link["min_bandwidth"]))
}

func (s survey) describeAMD(node kfdNode, all []kfdNode, cards []card) device {
	slot, function := node.address()
	partitioned := slices.ContainsFunc(all, func(other kfdNode) bool {
		otherSlot, number := other.address()
		own := fmt.Sprintf("%s.%d", slot, number)
		return otherSlot == slot && number > 0 && !slices.ContainsFunc(cards, func(c card) bool { return c.address == own })
	})
	d := device{kfdID: node.folder.text("gpu_id"), direct: map[structs.GPUID]int{}}
	d.GPU = structs.GPU{
		Vendor: structs.AMD, NUMA: structs.NoNUMA, PCI: fmt.Sprintf("%s.%d", slot, function),
		Driver: s.root.text("/sys/module/amdgpu/version"), Memory: node.memory(),
		ComputeUnits: int(node.facts["simd_count"] / max(1, node.facts["simd_per_cu"])),
	}
	if partitioned {
		d.PCI = slot + ".0"
	}
	if target := node.facts["gfx_target_version"]; target > 0 { // 90010 is gfx90a
		d.Capability = fmt.Sprintf("gfx%d%x%x", target/10000, target/100%100, target%100)
	}
	folder := s.root.pciDevice(d.PCI)
	d.Model = folder.text("product_name")
	if d.Model == "" {
		d.Model = card{vendorID: int64(node.facts["vendor_id"]), device: int64(node.facts["device_id"])}.model()
	}
	// Only a chip that is also the CPU has a north bridge, whose voltage is in1.
	d.integrated = node.facts["cpu_cores_count"] > 0 || folder.sensors().has("in1_input")

	d.ID = addressID(structs.AMD, d.PCI)
	if serial := node.facts["unique_id"]; serial != 0 {
		d.UUID = fmt.Sprintf("GPU-%016x", serial) // as ROCm spells it
		d.ID = structs.GPUID(d.UUID)
	}
	if partitioned { // they may all have their card's serial number
		d.Parent, d.ID, d.UUID = addressID(structs.AMD, d.PCI), structs.GPUID(fmt.Sprintf("%s-p%d", d.ID, function)), ""
	}

	render := drmFile("renderD", int(node.facts["drm_render_minor"]))
	d.Files = drmFiles(s.root.sub(fmt.Sprintf("/sys/class/drm/renderD%d/device", render.Minor)))
	if len(d.Files) == 0 {
		d.Files = []DeviceFile{render}
	}
	d.Shared = s.root.driverFile("kfd", "/dev/kfd", 0)
	return d
}

func (n kfdNode) memory() structs.Bytes {
	var size uint64
	for _, bank := range n.each("mem_banks") {
		if bank["heap_type"] == heapPublic || bank["heap_type"] == heapPrivate {
			size += bank["size_in_bytes"]
		}
	}
	return structs.Bytes(min(cmp.Or(size, n.facts["local_mem_size"]), uint64(structs.PiB)))
}

// sensors returns a PCI device's hwmon folder.
func (t tree) sensors() tree {
	return t.sub("hwmon").sub(cmp.Or(t.names("hwmon")...))
}
