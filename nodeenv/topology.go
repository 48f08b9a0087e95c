package nodeenv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster/muster/structs"
)

const (
	cpuFolder  = "/sys/devices/system/cpu"
	nodeFolder = "/sys/devices/system/node"
)

// readTopology fills in the CPUs, the NUMA nodes and the cores.
func (m *Machine) readTopology() {
	m.readCPUs()
	m.readNUMA()
	m.readCores()
}

func (m *Machine) readCPUs() {
	folder := m.root.sub(cpuFolder)
	online := parseList(folder.text("online"))
	present := parseList(folder.text("present"))
	if online.IsZero() { // before Linux 2.6.26, each CPU speaks only for itself
		var up []int
		for _, cpu := range folder.numbered(".", "cpu") {
			own := folder.sub("cpu" + strconv.Itoa(cpu))
			if cpu < structs.MaxCPUs && own.text("online") != "0" && len(own.names("topology")) > 0 {
				up = append(up, cpu)
			}
		}
		online = structs.NewCPUSet(up...)
	}
	if offline := present.Minus(online); !offline.IsZero() {
		m.note("to use them, run `chcpu --enable "+offline.String()+"` as root", "CPUs %v are offline", offline)
	}
	m.Hardware.CPUs = online
}

// readNUMA puts each CPU in exactly one node, whatever the firmware says.
func (m *Machine) readNUMA() {
	m.taskMemory = map[structs.NUMAID]structs.Bytes{}
	ids := m.root.numbered(nodeFolder, "node")
	if len(ids) == 0 {
		m.assumeOneNode()
		return
	}
	gpuMemory := sync.OnceValue(m.root.nvidiaMemoryNodes) // few machines need the driver asked
	left := m.Hardware.CPUs
	var kept []int
	var nodes []structs.NUMANode
	for i, id := range ids {
		folder := m.root.sub(nodeFolder).sub("node" + strconv.Itoa(id))
		listed := folder.cpus("cpulist", "cpumap").Intersect(m.Hardware.CPUs)
		node := structs.NUMANode{
			ID:        structs.NUMAID(id),
			CPUs:      listed.Intersect(left),
			Memory:    parseSize(folder.table("meminfo", ":")[fmt.Sprintf("Node %d MemTotal", id)]),
			Distances: parseDistances(folder.text("distance"), len(ids)),
		}
		left = left.Minus(listed)
		if !listed.IsZero() || !slices.Contains(gpuMemory(), node.ID) {
			kept = append(kept, i)
			// Memory with no CPUs beside it belongs to a device, or is a slower tier.
			if !listed.IsZero() {
				m.taskMemory[node.ID] = max(0, node.Memory-hugePages(folder.sub("hugepages")))
			} else if node.Memory > 0 {
				m.note("", "NUMA node %d has no CPUs, so its %s are not offered to tasks", id, node.Memory.Rounded())
			}
		}
		nodes = append(nodes, node)
	}
	m.Hardware.NUMA = selectNodes(nodes, kept)
	if len(m.taskMemory) > structs.MaxNUMANodes {
		m.note("turn off the firmware's splitting of sockets", "of %d NUMA nodes, only the first %d can be offered", len(m.taskMemory), structs.MaxNUMANodes)
	}
	if left == m.Hardware.CPUs {
		m.assumeOneNode()
	} else if !left.IsZero() {
		m.adopt(left)
	}
}

// assumeOneNode describes a kernel that knows nothing of NUMA.
func (m *Machine) assumeOneNode() {
	if m.Hardware.CPUs.IsZero() { // a dump of KFD's tree alone still tells how many nodes there are
		m.note("", "no CPUs are listed in %s", m.root.path(cpuFolder))
		m.Hardware.NUMA = m.root.kfdNUMANodes()
		return
	}
	memory := m.root.totalMemory()
	m.Hardware.NUMA = []structs.NUMANode{{CPUs: m.Hardware.CPUs, Memory: memory}}
	m.taskMemory[0] = max(0, memory-hugePages(m.root.sub("/sys/kernel/mm/hugepages")))
}

// adopt finds a node for CPUs that are in none: one on their socket, or else the
// first that has CPUs.
func (m *Machine) adopt(strays structs.CPUSet) {
	m.note("update the firmware, or bring their node's memory online", "CPUs %v are in no NUMA node, so they count as part of another", strays)
	nodes := m.Hardware.NUMA
	for cpu := range strays.All() {
		sharing := func(cpus structs.CPUSet) int {
			return slices.IndexFunc(nodes, func(node structs.NUMANode) bool { return node.CPUs.Common(cpus) > 0 })
		}
		home := sharing(m.root.cpuTopology(cpu).socketCPUs())
		if home < 0 {
			home = sharing(m.Hardware.CPUs)
		}
		nodes[home].CPUs = nodes[home].CPUs.Union(structs.NewCPUSet(cpu))
	}
}

func (m *Machine) readCores() {
	left := m.Hardware.CPUs
	unnumbered := map[structs.CPUSet]int{}
	for cpu := range m.Hardware.CPUs.All() {
		if !left.Contains(cpu) {
			continue
		}
		node := m.Hardware.NUMA[slices.IndexFunc(m.Hardware.NUMA, func(n structs.NUMANode) bool { return n.CPUs.Contains(cpu) })]
		topology := m.root.cpuTopology(cpu)
		siblings := topology.cpus("thread_siblings_list", "thread_siblings").Union(structs.NewCPUSet(cpu))
		core := structs.Core{NUMA: node.ID, CPUs: siblings.Intersect(left).Intersect(node.CPUs)}
		if id, known := topology.number("physical_package_id"); known && id >= 0 {
			core.Socket = int(id)
		} else { // the kernel still says which CPUs share a socket
			socket := topology.socketCPUs()
			if _, seen := unnumbered[socket]; !seen {
				unnumbered[socket] = len(unnumbered)
			}
			core.Socket = unnumbered[socket]
		}
		m.Hardware.Cores = append(m.Hardware.Cores, core)
		left = left.Minus(core.CPUs)
	}
}

func (t tree) cpuTopology(cpu int) tree {
	return t.sub(cpuFolder).sub("cpu" + strconv.Itoa(cpu) + "/topology")
}

// socketCPUs reads a CPU's topology folder. The names date from before "package".
func (t tree) socketCPUs() structs.CPUSet { return t.cpus("core_siblings_list", "core_siblings") }

func (t tree) totalMemory() structs.Bytes {
	return parseSize(t.table("/proc/meminfo", ":")["MemTotal"])
}

// hugePages is the memory set aside in a folder's pools, where ordinary
// allocations cannot reach it.
func hugePages(pools tree) structs.Bytes {
	var total structs.Bytes
	for _, pool := range pools.names(".") {
		count, _ := pools.number(pool + "/nr_hugepages")
		total += structs.Bytes(count) * parseSize(strings.TrimPrefix(pool, "hugepages-"))
	}
	return total
}

// parseDistances returns nothing unless there is a distance to each node.
func parseDistances(text string, nodes int) []int {
	var distances []int
	for field := range strings.FieldsSeq(text) {
		if distance, err := strconv.Atoi(field); err == nil {
			distances = append(distances, distance)
		}
	}
	if len(distances) != nodes {
		return nil
	}
	return distances
}

// selectNodes copies the nodes at some positions, with their distances to match.
func selectNodes(nodes []structs.NUMANode, positions []int) []structs.NUMANode {
	selected := pick(nodes, positions)
	for i := range selected {
		selected[i].Distances = pick(selected[i].Distances, positions)
	}
	return selected
}

// pick returns the values at some positions, or nothing if there are no values.
func pick[T any](values []T, positions []int) []T {
	if len(values) == 0 {
		return nil
	}
	var picked []T
	for _, position := range positions {
		picked = append(picked, values[position])
	}
	return picked
}
