package nodeenv

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/structs"
)

func TestNVIDIAFromTheKernelAlone(t *testing.T) {
	d := fourGPUs(t)
	d.write(nvidiaFolder+"/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 22:23:56 UTC 2024")
	d.write(pciFolder+"/0000:03:00.0/drm/renderD129/dev", "226:129")
	m := d.discover(fileDrivers)
	same(t, "problems", m.Problems, nil)
	same(t, "the first GPU", m.Hardware.GPUs[0], structs.GPU{
		ID: structs.GPUID(testUUID(0)), Vendor: structs.NVIDIA, Model: "NVIDIA A100-SXM4-40GB", PCI: "0000:03:00.0", Driver: "550.54.15",
		Links: []structs.LinkScore{0, structs.LinkOneSwitch, structs.LinkHostBridge, structs.LinkCrossSocket},
	})
	same(t, "its access", m.Access[m.Hardware.GPUs[0].ID], Access{
		UUID:   testUUID(0),
		Files:  []DeviceFile{{"/dev/nvidia2", 195, 2}, {"/dev/dri/renderD129", 226, 129}},
		Shared: []DeviceFile{{"/dev/nvidiactl", 195, 255}, {"/dev/nvidia-modeset", 195, 254}, {"/dev/nvidia-uvm", 239, 0}, {"/dev/nvidia-uvm-tools", 239, 1}},
	})
}

func TestEveryGPUIsDeniedByDefault(t *testing.T) {
	d := fourGPUs(t)
	d.write(nvidiaFolder+"/capabilities/gpu3/mig/gi1/access", "") // which leaves that card unusable
	m := d.discover(fileDrivers)
	wantProblem(t, m, true, "0000:05:00.0 is not offered, because it is in MIG mode")
	same(t, "denied to a task without GPUs", paths(m.Denied()), []string{
		"/dev/nvidia-modeset", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia2", "/dev/nvidia3", "/dev/nvidiactl",
	})
	same(t, "denied to the first GPU's task", paths(m.Denied(structs.GPUID(testUUID(0)))), []string{"/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia3"})
}

func TestCardsThatAreNotOffered(t *testing.T) {
	d := newDump(t)
	d.card("pci0000:00/0000:01:00.0", "0x030000", "1a03:2000", "ast", 0)
	d.card("pci0000:00/0000:02:00.0", "0x030000", "1002:515e", "radeon", 0)
	d.card("pci0000:00/0000:03:00.0", "0x030000", "10de:2684", "nouveau", 0)
	d.card("pci0000:00/0000:03:00.1", "0x040300", "10de:22ba", "snd_hda_intel", 0)
	d.card("pci0000:00/0000:04:00.0", "0x030200", "10de:2330", "vfio-pci", 0)
	d.card("pci0000:00/0000:05:00.0", "0x120000", "1002:74a1", "", 0)
	m := d.discover(fileDrivers)
	same(t, "GPUs", ids(m.Hardware.GPUs), nil)
	same(t, "problems", len(m.Problems), 3)
	wantProblem(t, m, true, "0000:03:00.0 cannot compute under its driver, nouveau")
	wantProblem(t, m, false, "0000:04:00.0 is kept for virtual machines")
	wantProblem(t, m, true, "0000:05:00.0 has no driver")
}

func TestIntegratedGraphicsGiveWayToACard(t *testing.T) {
	d := newDump(t)
	d.write(d.card("pci0000:00/0000:00:02.0", "0x030000", "8086:a780", "i915", -1)+"/drm/renderD128/dev", "226:128")
	offered := func(gpus string) []string {
		h, err := d.discover(fileDrivers).Offer(Offer{GPUs: gpus})
		must(t, err)
		return ids(h.GPUs)
	}
	same(t, "alone", offered(""), []string{"intel-0000:00:02.0"})

	arc := d.card("pci0000:80/0000:83:00.0", "0x038000", "8086:56c0", "xe", 1)
	d.write(arc+"/drm/renderD129/dev", "226:129")
	d.write(arc+"/drm/card1/dev", "226:1")
	same(t, "beside a card", offered(""), []string{"intel-0000:83:00.0"})
	same(t, "on request", offered("all"), []string{"intel-0000:00:02.0", "intel-0000:83:00.0"})
	same(t, "the card's access", d.discover(fileDrivers).Access["intel-0000:83:00.0"],
		Access{Files: []DeviceFile{{"/dev/dri/renderD129", 226, 129}, {"/dev/dri/card1", 226, 1}}, Ordinal: 1})
}

func TestDriverFileThatHangsCostsOnlyItsVendor(t *testing.T) {
	d := fourGPUs(t)
	d.card("pci0000:80/0000:83:00.0", "0x038000", "8086:56c0", "xe", 1)
	stuck := d.path(nvidiaFolder + "/gpus/0000:03:00.0/information")
	must(t, os.Remove(stuck))
	must(t, syscall.Mkfifo(stuck, 0o600))
	writer, err := os.OpenFile(stuck, os.O_RDWR, 0)
	must(t, err)
	defer writer.Close()
	t.Parallel()
	m := d.discover(drivers{patience: 2 * time.Second})
	same(t, "GPUs", ids(m.Hardware.GPUs), []string{"intel-0000:83:00.0"})
	same(t, "problems", len(m.Problems), 1)
	wantProblem(t, m, true, "the driver hung")
}

func TestPCINames(t *testing.T) {
	const database = "# list\n1002  AMD\n\t74a1  Aqua Vanjaram [Instinct MI300X]\n\t\t1002 0001  board\n# remark\n\t74a2  Next\n10de  NVIDIA\n\t2330  GH100\n"
	same(t, "names", []string{pciName(database, 0x1002, 0x74a2), pciName(database, 0x10de, 0x2330), pciName(database, 0x1002, 0x2330), pciName(database, 1, 0x74a1)},
		[]string{"Next", "GH100", "", ""})
}

func discoverKFD(t *testing.T, name string) *Machine {
	t.Parallel()
	m, err := Discover(t.Context(), Options{Sysroot: unpack(t, "gpus/amd-kfd/"+name+".tar.gz")})
	must(t, err)
	same(t, "distinct ids", len(m.Access), len(m.Hardware.GPUs))
	return m
}

func TestAMDHives(t *testing.T) {
	m := discoverKFD(t, "topo-mi210-xgmi-pcie")
	gpus := m.Hardware.GPUs
	same(t, "NUMA nodes", each(gpus, func(gpu structs.GPU) structs.NUMAID { return gpu.NUMA }), []structs.NUMAID{0, 0, 0, 0, 1, 1, 1, 1})
	same(t, "the second GPU", gpus[1], structs.GPU{
		ID: "GPU-51276ac12ce05db3", Vendor: structs.AMD, Model: gpus[1].Model, PCI: "0000:43:00.0", Capability: "gfx90a", ComputeUnits: 104,
		Links: []structs.LinkScore{120, 0, 120, 120, 10, 10, 10, 10},
	})
	same(t, "its access", m.Access[gpus[1].ID], Access{Files: []DeviceFile{{"/dev/dri/renderD129", 226, 129}}, UUID: string(gpus[1].ID), Ordinal: 1})
}

func TestAMDPartitions(t *testing.T) {
	m := discoverKFD(t, "topo-mi300-cpx")
	gpus := m.Hardware.GPUs
	same(t, "partitions", len(gpus), 63)
	same(t, "cards", len(slices.Compact(each(gpus, func(gpu structs.GPU) structs.GPUID { return gpu.Parent }))), 8)
	same(t, "the address of a partition", gpus[3].PCI, "0000:05:00.0")
	same(t, "its links within the card and beyond", gpus[3].Links[7:9], []structs.LinkScore{160, 120})
	same(t, "its access", m.Access[gpus[3].ID], Access{Files: []DeviceFile{{"/dev/dri/renderD131", 226, 131}}, Ordinal: 3})
}

func TestAMDWithinAMachine(t *testing.T) {
	t.Parallel()
	d := newDump(t)
	must(t, os.MkdirAll(d.path(kfdFolder), 0o755))
	must(t, os.Rename(filepath.Join(unpack(t, "gpus/amd-kfd/topology-parsing.tar.gz"), "topology-parsing/topology"), d.path(kfdFolder+"/topology")))
	d.write(d.card("pci0000:00/0000:19:00.0", "0x030000", "1002:6860", "amdgpu", 1)+"/product_name", "AMD Instinct MI25")
	d.write("/proc/devices", "Character devices:\n241 kfd")
	m := d.discover(fileDrivers)
	same(t, "GPUs", len(m.Hardware.GPUs), 2)
	gpu := m.Hardware.GPUs[0]
	same(t, "its facts", []any{gpu.Model, gpu.Memory, gpu.NUMA, gpu.Parent}, []any{"AMD Instinct MI25", structs.Bytes(17163091968), structs.NUMAID(1), structs.GPUID("")})
	same(t, "denied to its task", paths(m.Denied(gpu.ID)), []string{"/dev/dri/renderD129"})
	same(t, "denied to others", paths(m.Denied()), []string{"/dev/dri/renderD128", "/dev/dri/renderD129", "/dev/kfd"})
}
