package nodeenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

// quickDrivers look often, and wait long enough for a busy machine.
var quickDrivers = drivers{patience: time.Minute, interval: 5 * time.Millisecond}

// A dump is a made-up machine.
type dump struct {
	t *testing.T
	tree
}

// newDump has two sockets, each a NUMA node with 16 GiB and two cores of two
// threads. Node 0 has CPUs 0-1 and 4-5.
func newDump(t *testing.T) dump {
	d := dump{t, tree(t.TempDir())}
	d.write(cpuFolder+"/online", "0-7")
	d.write("/proc/meminfo", "MemTotal: 33554432 kB")
	for cpu := range 8 {
		folder := fmt.Sprintf("%s/cpu%d/topology/", cpuFolder, cpu)
		d.write(folder+"thread_siblings_list", fmt.Sprintf("%d,%d", cpu%4, cpu%4+4))
		d.write(folder+"physical_package_id", fmt.Sprint(cpu%4/2))
	}
	d.node(0, "0-1,4-5", "10 21")
	d.node(1, "2-3,6-7", "21 10")
	return d
}

func (d dump) node(id int, cpus, distances string) {
	folder := fmt.Sprintf("%s/node%d/", nodeFolder, id)
	d.write(folder+"cpulist", cpus)
	d.write(folder+"distance", distances)
	d.write(folder+"meminfo", fmt.Sprintf("Node %d MemTotal: 16777216 kB", id))
}

// write replaces a file in one step, as a monitor may be reading it.
func (d dump) write(name, text string) {
	d.t.Helper()
	must(d.t, os.MkdirAll(filepath.Dir(d.path(name)), 0o755))
	must(d.t, os.WriteFile(d.path("next"), []byte(text+"\n"), 0o644))
	must(d.t, os.Rename(d.path("next"), d.path(name)))
}

func (d dump) remove(name string) { must(d.t, os.RemoveAll(d.path(name))) }

// card plugs in a device at the end of a route, and returns its folder.
func (d dump) card(route, class, ids, driver string, numa int) string {
	d.t.Helper()
	folder := "/sys/devices/" + route
	vendor, device, _ := strings.Cut(ids, ":")
	d.write(folder+"/class", class)
	d.write(folder+"/vendor", "0x"+vendor)
	d.write(folder+"/device", "0x"+device)
	d.write(folder+"/numa_node", fmt.Sprint(numa))
	must(d.t, os.MkdirAll(d.path(pciFolder), 0o755))
	must(d.t, os.Symlink("../../../devices/"+route, d.path(pciFolder+"/"+filepath.Base(route))))
	if driver != "" {
		must(d.t, os.Symlink("../drivers/"+driver, d.path(folder+"/driver")))
	}
	return folder
}

// nvidia plugs in a card that NVIDIA's driver holds.
func (d dump) nvidia(route string, numa, minor int, uuid string) {
	d.card(route, "0x030200", "10de:20b0", "nvidia", numa)
	d.write(nvidiaFolder+"/gpus/"+filepath.Base(route)+"/information",
		fmt.Sprintf("Model: \t\t NVIDIA A100-SXM4-40GB\nGPU UUID: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No", uuid, minor))
	d.write("/proc/devices", "Character devices:\n195 nvidia\n236 nvidia-caps\n239 nvidia-uvm\n241 kfd\n\nBlock devices:\n  7 loop")
}

func testUUID(n int) string { return fmt.Sprintf("GPU-%08x-1111-2222-3333-444444444444", n) }

func (d dump) discover(using drivers) *Machine {
	d.t.Helper()
	m, err := discover(d.t.Context(), d.tree, using, false)
	must(d.t, err)
	must(d.t, m.Hardware.Validate())
	return m
}

// unpack returns a folder that holds an archive from the public data.
func unpack(t *testing.T, name string) string {
	t.Helper()
	folder := t.TempDir()
	// Files that nothing here reads would take most of the time.
	output, err := exec.Command(testenv.Program(t, "tar"), "-xf", testenv.Data(t, name), "-C", folder,
		"--exclude=cache", "--exclude=caches", "--exclude=memory[0-9]*", "--exclude=block", "--exclude=net", "--exclude=power",
		"--exclude=device-tree", "--exclude=cpuidle", "--exclude=cpufreq").CombinedOutput()
	if err != nil {
		t.Fatalf("unpack %s: %v: %s", name, err, output)
	}
	return folder
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(structs.CPUSet{}), cmpopts.EquateEmpty(), cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantProblem(t *testing.T, m *Machine, serious bool, text string) {
	t.Helper()
	if !slices.ContainsFunc(m.Problems, func(p Problem) bool { return p.Serious == serious && strings.Contains(p.String(), text) }) {
		t.Errorf("no problem with Serious = %v mentions %q: %+v", serious, text, m.Problems)
	}
}

func each[T, U any](values []T, of func(T) U) []U {
	var all []U
	for _, value := range values {
		all = append(all, of(value))
	}
	return all
}

func ids(gpus []structs.GPU) []string {
	return each(gpus, func(gpu structs.GPU) string { return string(gpu.ID) })
}

func paths(files []DeviceFile) []string {
	return each(files, func(file DeviceFile) string { return file.Path })
}
