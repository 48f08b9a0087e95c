//go:build cgo && linux

package nodeenv

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

func mockID(index int) structs.GPUID { return structs.GPUID(testUUID(index)) }

func TestTheUUIDIsTheIdentity(t *testing.T) {
	m := newDGX(t).discover(mockDrivers)
	same(t, "problems", m.Problems, nil)
	for position, index := range []int{1, 2, 3, 4, 0, 5, 6, 7} {
		gpu := m.Hardware.GPUs[position]
		same(t, "a GPU", gpu, structs.GPU{
			ID: mockID(index), Vendor: structs.NVIDIA, Model: gpu.Model, Memory: 40 * structs.GiB, NUMA: structs.NUMAID(position / 4),
			PCI: mockAddress(index), Driver: "550.54.15", Capability: "8.0", Links: gpu.Links,
		})
		access, minor := m.Access[gpu.ID], mockMinors[index]
		same(t, "its access", access, Access{
			Files: []DeviceFile{{"/dev/nvidia" + strconv.Itoa(minor), 195, minor}}, Shared: access.Shared, UUID: testUUID(index), Ordinal: position,
		})
	}
}

func TestLostGPUDoesNotHideTheOthers(t *testing.T) {
	d := newDGX(t)
	d.write("0.lost", "")
	m := d.discover(mockDrivers)
	same(t, "GPUs", len(m.Hardware.GPUs), 7)
	same(t, "problems", len(m.Problems), 1)
	wantProblem(t, m, true, "GPU_IS_LOST")
	if !slices.Contains(paths(m.Denied(mockID(1))), "/dev/nvidia3") {
		t.Error("the lost GPU is not denied")
	}
}

func TestBrokenNVMLCostsOnlyNVIDIA(t *testing.T) {
	for order, want := range map[string]string{"mismatch": "VERSION_MISMATCH", "2.crash": "it crashed (exit status 2, panic: the mock was told to crash)"} {
		d := newDGX(t)
		d.card("pci0000:80/0000:83:00.0", "0x038000", "8086:56c0", "xe", 1)
		d.write(order, "")
		m := d.discover(mockDrivers)
		same(t, "GPUs", ids(m.Hardware.GPUs), []string{"intel-0000:83:00.0"})
		same(t, "problems", len(m.Problems), 1)
		wantProblem(t, m, true, want)
		same(t, "files denied", len(m.Denied()), 12)
	}
}

func TestMIGInstancesAreDevices(t *testing.T) {
	d := newDGX(t)
	d.write("1.mig", "")
	d.write("/proc/driver/nvidia-caps/mig-minors",
		"config 1\ngpu2/gi1/access 282\ngpu2/gi1/ci0/access 283\ngpu2/gi2/access 291\ngpu2/gi2/ci0/access 292\ngpu2/gi2/ci1/access 293")
	m := d.discover(mockDrivers)
	same(t, "the first GPUs", each(m.Hardware.GPUs[:4], func(gpu structs.GPU) string { return fmt.Sprint(gpu.ID, " ", gpu.Memory, " ", gpu.Parent) }), []string{
		"MIG-0 20GiB " + testUUID(1), "MIG-2 10GiB " + testUUID(1), "MIG-3 10GiB " + testUUID(1), testUUID(2) + " 40GiB ",
	})
	same(t, "an instance's files", m.Access["MIG-3"].Files, []DeviceFile{
		{"/dev/nvidia2", 195, 2}, {"/dev/nvidia-caps/nvidia-cap291", 236, 291}, {"/dev/nvidia-caps/nvidia-cap293", 236, 293},
	})
	same(t, "what it is denied first", paths(m.Denied("MIG-3"))[:4], []string{
		"/dev/nvidia-caps/nvidia-cap282", "/dev/nvidia-caps/nvidia-cap283", "/dev/nvidia-caps/nvidia-cap292", "/dev/nvidia0",
	})
	offered, err := m.Offer(Offer{GPUs: testUUID(1)})
	must(t, err)
	same(t, "offered by the card's id", ids(offered.GPUs), []string{"MIG-0", "MIG-2", "MIG-3"})

	d.write("1.destroyed", "")
	monitor := watch(t, m)
	wantFault(t, monitor, "MIG-3", "no longer exists")
	wantQuiet(t, monitor, "MIG-2")
}

func TestOnlyHardwareXidsAreFaults(t *testing.T) {
	d := newDGX(t)
	monitor := watch(t, d.discover(mockDrivers))
	raise := func(xid int) {
		d.write("5.xid", strconv.Itoa(xid))
		testenv.Eventually(t, "the Xid is taken", func() bool { return !d.has("5.xid") })
	}
	for _, xid := range []int{13, 31, 43, 45, 63, 68, 92, 94, 999, 79} {
		raise(xid)
	}
	wantFault(t, monitor, mockID(5), "Xid 79: the GPU has fallen off the bus")
	raise(119)
	wantQuiet(t, monitor, mockID(5))

	// A passing Xid does not keep the GPU out, and the next one is news.
	monitor.Trust(mockID(5))
	wantQuiet(t, monitor, mockID(5))
	raise(48)
	wantFault(t, monitor, mockID(5), "Xid 48")
}

func TestFaultsThatStillHoldAreReportedAnew(t *testing.T) {
	d := newDGX(t)
	monitor := watch(t, d.discover(mockDrivers))
	d.write("0.hang", "")
	for i, test := range []struct{ order, evidence string }{{"1.ecc", "uncorrectable ECC"}, {"2.lost", "GPU_IS_LOST"}, {"3.recovery", "a reset of the GPU"}} {
		d.write(test.order, "1")
		wantFault(t, monitor, mockID(i+1), test.evidence)
		monitor.Trust(mockID(i + 1))
		wantFault(t, monitor, mockID(i+1), test.evidence)
	}
	d.remove("1.ecc")
	monitor.Trust(mockID(1))
	wantQuiet(t, monitor, mockID(1))
}

func TestMonitorOutlivesItsProbe(t *testing.T) {
	d := newDGX(t)
	d.write("4.energy", "50000")
	monitor := watch(t, d.discover(mockDrivers))
	wantQuiet(t, monitor, mockID(4))
	d.write("4.energy", "53000")
	testenv.Eventually(t, "3 J are counted", func() bool { return monitor.Sample()[mockID(4)].Joules == 3 })

	d.write("4.crash", "")
	testenv.Eventually(t, "the probe crashes", func() bool { return !d.has("4.crash") })
	d.write("4.energy", "1000") // as after a reset
	wantQuiet(t, monitor, mockID(4))
	d.write("4.energy", "3000")
	testenv.Eventually(t, "2 J more are counted", func() bool { return monitor.Sample()[mockID(4)].Joules == 5 })
}

func TestOldLibraryThroughCgo(t *testing.T) {
	install(t, "testdata/nvml.c", "libnvidia-ml.so.1")
	using := liveDrivers
	using.listOpenCL = nil
	m := fourGPUs(t).discover(using)
	same(t, "GPUs", m.Hardware.GPUs, []structs.GPU{{ID: "GPU-old", Vendor: structs.NVIDIA, Model: "Tesla K80", PCI: "0000:03:00.0", Driver: "418.87"}})
	same(t, "faults", each(m.Checkup(t.Context()), func(f structs.GPUFault) string { return f.Evidence }), []string{"uncorrectable ECC errors since the last reset: 2"})
}
