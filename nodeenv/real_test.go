//go:build cgo && linux

package nodeenv

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

// realGPUs returns this machine, and a row of nvidia-smi's for each card.
func realGPUs(t *testing.T) (*Machine, []string) {
	output, err := exec.Command("nvidia-smi", "--format=csv,noheader", "--query-gpu=uuid,name,memory.total,pci.bus_id,driver_version,compute_cap").Output()
	if err != nil || len(output) == 0 {
		t.Skip("it needs an NVIDIA GPU")
	}
	m, err := Discover(t.Context(), Options{})
	must(t, err)
	t.Logf("GPUs: %+v\nproblems: %+v", m.Hardware.GPUs, m.Problems)
	m.Hardware.GPUs = slices.DeleteFunc(m.Hardware.GPUs, func(gpu structs.GPU) bool { return gpu.Vendor != structs.NVIDIA })
	return m, strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestRealGPUMatchesNvidiaSMI(t *testing.T) {
	m, rows := realGPUs(t)
	same(t, "GPUs", each(m.Hardware.GPUs, func(gpu structs.GPU) string {
		return fmt.Sprintf("%s, %s, %d MiB, %016s, %s, %s", gpu.ID, gpu.Model, gpu.Memory/structs.MiB, strings.ToUpper(gpu.PCI), gpu.Driver, gpu.Capability)
	}), rows)
}

func TestRealGPUDeviceFiles(t *testing.T) {
	m, _ := realGPUs(t)
	for _, gpu := range m.Hardware.GPUs {
		access := m.Access[gpu.ID]
		if !slices.Contains(paths(access.Shared), "/dev/nvidia-uvm") || len(access.Files) == 0 {
			t.Errorf("CUDA cannot work with only %+v", access)
		}
	}
	for _, file := range m.GPUFiles {
		var stat unix.Stat_t
		if unix.Stat(file.Path, &stat) == nil {
			same(t, "a device file", file, DeviceFile{file.Path, int(unix.Major(stat.Rdev)), int(unix.Minor(stat.Rdev))})
		}
	}
}

func TestRealGPUIsMeasuredAndSound(t *testing.T) {
	m, _ := realGPUs(t)
	monitor := watch(t, m)
	for _, gpu := range m.Hardware.GPUs {
		testenv.Eventually(t, "energy is counted", func() bool { return monitor.Sample()[gpu.ID].Joules > 0 })
		wantQuiet(t, monitor, gpu.ID)
	}
	t.Logf("use: %+v", monitor.Sample())
}
