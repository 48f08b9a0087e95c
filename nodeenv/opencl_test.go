//go:build cgo && linux

package nodeenv

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

// install builds a library, and has probes load it in place of the real one.
func install(t *testing.T, source, library string) {
	folder := t.TempDir()
	if output, err := exec.Command(testenv.Program(t, "gcc"), "-shared", "-fPIC", "-o", filepath.Join(folder, library), source).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv("LD_LIBRARY_PATH", folder)
}

func TestPoCL(t *testing.T) {
	if !slices.ContainsFunc(openCLDrivers(), func(library string) bool { return strings.Contains(library, "pocl") }) {
		testenv.Missing(t, "it needs PoCL")
	}
	t.Setenv("POCL_DEVICES", "pthread pthread")
	t.Setenv("POCL_CACHE_DIR", t.TempDir())
	cpuDevices := func(options Options) []structs.GPU {
		m, err := Discover(t.Context(), options)
		must(t, err)
		offered, err := m.Offer(Offer{})
		must(t, err)
		return slices.DeleteFunc(offered.GPUs, func(gpu structs.GPU) bool { return gpu.Vendor != cpuVendor })
	}
	same(t, "without opting in", cpuDevices(Options{}), nil)
	found := cpuDevices(Options{OpenCLCPU: true})
	same(t, "ids", ids(found), []string{"opencl-portable-computing-language-0", "opencl-portable-computing-language-1"})
	for _, gpu := range found {
		if gpu.Model == "" || gpu.OpenCLVersion < "1.2" || gpu.ComputeUnits == 0 || gpu.Memory == 0 {
			t.Errorf("facts are missing from %+v", gpu)
		}
	}

	t.Setenv("POCL_CACHE_DIR", "/dev/null/cache")
	m, err := Discover(t.Context(), Options{OpenCLCPU: true})
	must(t, err)
	wantProblem(t, m, true, "cannot write its cache")
}

func TestOpenCLBesideTheVendorsDrivers(t *testing.T) {
	install(t, "testdata/opencl.c", "libOpenCL.so.1")
	d := fourGPUs(t)
	d.card("pci0000:00/0000:09:00.0", "0x030200", "10de:20b0", "nouveau", 0)
	d.write("icd/good.icd", "libgood.so\r")
	d.write("icd/bad.icd", "libcrash.so")
	t.Setenv("OCL_ICD_VENDORS", d.path("icd"))
	t.Setenv("OCL_ICD_FILENAMES", "/opt/libgood.so")
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	m := d.discover(drivers{listOpenCL: liveDrivers.listOpenCL, patience: driverPatience})

	gpus := m.Hardware.GPUs
	same(t, "GPUs", ids(gpus), []string{testUUID(0), testUUID(1), testUUID(2), testUUID(3), "opencl-test-platform-2"})
	same(t, "the GPU seen twice", []any{gpus[1].Model, gpus[1].OpenCLVersion, gpus[1].ComputeUnits, gpus[1].Memory}, []any{"NVIDIA A100-SXM4-40GB", "3.0", 108, 32 * structs.GiB})
	same(t, "the FPGA", gpus[4], structs.GPU{
		ID: gpus[4].ID, Vendor: "xilinx", Model: "Alveo U250", Memory: 32 * structs.GiB, NUMA: structs.NoNUMA, OpenCLVersion: "1.2", ComputeUnits: 1, Links: gpus[4].Links,
	})
	wantProblem(t, m, true, "libcrash.so lists nothing: it crashed (exit status 2, SIGSEGV")
	wantProblem(t, m, true, "0000:09:00.0 cannot compute")
}
