package nodeenv

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// hwlocReading is what hwloc makes of a dump.
type hwlocReading struct {
	Sockets, Cores, CPUs int
	NUMA                 []view.NUMA
	Root                 string
	Differences          []string `json:"where_sysfs_differs"`
}

func (r *hwlocReading) excuses(what string) bool {
	return slices.ContainsFunc(r.Differences, func(text string) bool { return strings.HasPrefix(text, what+":") })
}

func TestDumpsAgreeWithHwloc(t *testing.T) {
	text, err := os.ReadFile(testenv.Data(t, "machines/expected.json"))
	must(t, err)
	var readings map[string]hwlocReading
	must(t, json.Unmarshal(text, &readings))
	for name, want := range readings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, err := Discover(t.Context(), Options{Sysroot: filepath.Join(unpack(t, "machines/"+name), want.Root)})
			must(t, err)
			must(t, m.Hardware.Validate())
			got := view.NewFingerprint(&m.Hardware)
			same(t, "CPUs", got.CPUs, want.CPUs)
			same(t, "sockets", got.Sockets, want.Sockets)
			if !want.excuses("cores") {
				same(t, "cores", got.Cores, want.Cores)
			}
			strays := m.Hardware.CPUs
			for _, node := range want.NUMA {
				strays = strays.Minus(node.CPUs)
			}
			got.NUMA = slices.DeleteFunc(got.NUMA, func(node view.NUMA) bool { return want.excuses("node" + strconv.Itoa(int(node.ID))) })
			same(t, "NUMA nodes", each(got.NUMA, func(node view.NUMA) view.NUMA { return view.NUMA{ID: node.ID, CPUs: node.CPUs.Minus(strays)} }), want.NUMA)

			offered, err := m.Offer(Offer{})
			must(t, err)
			same(t, "offered CPUs", offered.CPUs, m.UsableCPUs)
			if memory := offered.Memory(); memory >= m.UsableMemory || memory < m.UsableMemory/3 {
				t.Errorf("it offers %v of %v", memory, m.UsableMemory)
			}
			for _, node := range offered.NUMA {
				if node.Memory > m.taskMemory[node.ID] {
					t.Errorf("node %d offers %v of %v", node.ID, node.Memory, m.taskMemory[node.ID])
				}
			}
			if check := dumpChecks[name]; check != nil {
				check(t, m, &offered)
			}
		})
	}
}

// dumpChecks are for what hwloc's readings leave out.
var dumpChecks = map[string]func(*testing.T, *Machine, *structs.Hardware){
	"16amd64-8n2c-cpusets.tar.bz2": func(t *testing.T, m *Machine, offered *structs.Hardware) {
		same(t, "usable CPUs", m.UsableCPUs.String(), "0-3,5-6,12-15")
		same(t, "nodes with memory", nodesWithMemory(offered), []structs.NUMAID{1, 2, 3, 4})
	},
	"32amd64-4s2n4c-cgroup2.tar.bz2": func(t *testing.T, m *Machine, _ *structs.Hardware) {
		same(t, "usable CPUs", m.UsableCPUs.String(), "0-5")
	},
	"32em64t-2n8c+dax+nvme+mic+dimms.tar.bz2": func(t *testing.T, m *Machine, _ *structs.Hardware) {
		same(t, "RDMA", m.Hardware.RDMA, []structs.RDMAAdapter{{Name: "mlx4_0", PCI: "0000:82:00.0", NUMA: 1}})
		same(t, "GPUs, where there is only a BMC", len(m.Hardware.GPUs)+len(m.Problems), 0)
	},
	"linux-amd64-accel-nvidia.tar.gz": func(t *testing.T, m *Machine, _ *structs.Hardware) {
		same(t, "GPUs", ids(m.Hardware.GPUs), []string{"nvidia-0000:06:00.0"})
	},
	"linux-amd64-accel.tar.gz": func(t *testing.T, m *Machine, _ *structs.Hardware) {
		same(t, "GPUs", ids(m.Hardware.GPUs), nil)
		wantProblem(t, m, false, "0000:00:04.0")
	},
	"nvidiagpunumanodes.tar.bz2": func(t *testing.T, m *Machine, offered *structs.Hardware) {
		same(t, "nodes with memory", nodesWithMemory(&m.Hardware), []structs.NUMAID{0, 8})
		same(t, "the GPUs' nodes", each(offered.GPUs, func(gpu structs.GPU) structs.NUMAID { return gpu.NUMA }), []structs.NUMAID{0, 0, 0, 8, 8, 8})
	},
}

func nodesWithMemory(h *structs.Hardware) []structs.NUMAID {
	var nodes []structs.NUMAID
	for _, node := range h.NUMA {
		if node.Memory > 0 {
			nodes = append(nodes, node.ID)
		}
	}
	return nodes
}

func TestThisMachineAgreesWithHwloc(t *testing.T) {
	calc := testenv.Program(t, "hwloc-calc")
	ask := func(arguments ...string) string {
		output, err := exec.Command(calc, append([]string{"--disallowed", "--physical"}, arguments...)...).Output()
		must(t, err)
		return strings.TrimSpace(string(output))
	}
	m, err := Discover(t.Context(), Options{})
	must(t, err)
	got := view.NewFingerprint(&m.Hardware)
	same(t, "sockets", strconv.Itoa(got.Sockets), ask("--number-of", "package", "all"))
	same(t, "cores", strconv.Itoa(got.Cores), ask("--number-of", "core", "all"))
	same(t, "CPUs", m.Hardware.CPUs, parseList(ask("--intersect", "pu", "all")))
	for _, node := range m.Hardware.NUMA {
		if !node.CPUs.IsZero() {
			same(t, "a node's CPUs", node.CPUs, parseList(ask("--intersect", "pu", "node:"+strconv.Itoa(int(node.ID)))))
		}
	}
}

func TestKernelWithoutNUMAOrTopology(t *testing.T) {
	d := newDump(t)
	d.remove("/sys")
	d.write(cpuFolder+"/online", "0,2-3")
	d.write(cpuFolder+"/present", "0-3")
	m := d.discover(fileDrivers)
	same(t, "nodes", m.Hardware.NUMA, []structs.NUMANode{{CPUs: parseList("0,2-3"), Memory: 32 * structs.GiB}})
	same(t, "cores", len(m.Hardware.Cores), 3)
	wantProblem(t, m, false, "CPUs 1 are offline")
}

func TestMemoryThatTasksCannotHave(t *testing.T) {
	d := newDump(t)
	d.node(7, "", "")
	d.write("/proc/meminfo", "MemTotal: 50331648 kB")
	d.write(nodeFolder+"/node1/hugepages/hugepages-1048576kB/nr_hugepages", "4")
	m := d.discover(fileDrivers)
	same(t, "memory", m.Hardware.Memory(), 48*structs.GiB)
	same(t, "usable memory", m.UsableMemory, 28*structs.GiB)
	wantProblem(t, m, false, "NUMA node 7 has no CPUs")
}

func TestLimits(t *testing.T) {
	const v2 = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
	for name, test := range map[string]struct {
		files  map[string]string
		cpus   string
		memory structs.Bytes
	}{
		"none":     {nil, "0-7", 32 * structs.GiB},
		"affinity": {map[string]string{"/proc/self/status": "Cpus_allowed_list:\t2-63\nMems_allowed_list:\t1"}, "2-7", 16 * structs.GiB},
		"v2, limited by ancestors": {map[string]string{
			"/proc/self/mountinfo": v2, "/proc/self/cgroup": "0::/a/b/c",
			"/sys/fs/cgroup/a/b/c/memory.max": "max", "/sys/fs/cgroup/a/b/memory.max": "8589934592", "/sys/fs/cgroup/a/memory.max": "4294967296",
			"/sys/fs/cgroup/a/cpuset.cpus.effective": "1-2", "/sys/fs/cgroup/cpuset.cpus.effective": "0-7",
		}, "1-2", 4 * structs.GiB},
		"v1, in a container that has a part of the tree": {map[string]string{
			"/proc/self/mountinfo":                 v2 + "\n31 25 0:27 /docker/x /cg/memory rw - cgroup cgroup rw,memory\n32 25 0:28 /docker/x /cg/cpuset rw - cgroup cgroup rw,cpuset",
			"/proc/self/cgroup":                    "4:memory:/docker/x/job\n3:cpuset:/docker/x\n0::/",
			"/cg/memory/job/memory.limit_in_bytes": "9223372036854771712", "/cg/memory/job/memory.stat": "hierarchical_memory_limit 2147483648",
			"/cg/cpuset/cpuset.effective_cpus": "4-5", "/cg/cpuset/cpuset.cpus": "0-7",
		}, "4-5", 2 * structs.GiB},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDump(t)
			for file, text := range test.files {
				d.write(file, text)
			}
			m := d.discover(fileDrivers)
			same(t, "CPUs", m.UsableCPUs.String(), test.cpus)
			same(t, "memory", m.UsableMemory, test.memory)
		})
	}
}

func TestFolderThatIsNoDump(t *testing.T) {
	for folder, want := range map[string]string{t.TempDir(): "lists no CPUs", filepath.Join(t.TempDir(), "absent"): "no such file"} {
		if _, err := Discover(t.Context(), Options{Sysroot: folder}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
