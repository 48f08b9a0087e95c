//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

func inspectMachine(t *testing.T, args ...string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

// smallDump has one working GPU, and one with no driver.
func smallDump(t *testing.T) string {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"proc/meminfo":                  "MemTotal: 8388608 kB",
		"proc/self/status":              "Cpus_allowed_list: 0-3",
		"sys/devices/system/cpu/online": "0-3",
		"proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: Tesla \x1b[2JT4",
		"sys/bus/pci/devices/0000:01:00.0/numa_node":       "0",
		"sys/bus/pci/devices/0000:02:00.0/class":           "0x030200",
		"sys/bus/pci/devices/0000:02:00.0/vendor":          "0x10de",
		"sys/bus/pci/devices/0000:02:00.0/device":          "0xfffe",
	} {
		path := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestFingerprintDrawsATree(t *testing.T) {
	got, err := inspectMachine(t, "fingerprint", "--sysroot", smallDump(t))
	const want = `Machine: 1 socket, 4 cores, 4 CPUs, 8GiB, 1 GPU
└─ NUMA node 0: CPUs 0-3 and 8GiB
   ├─ Socket 0: 4 cores, CPUs 0-3
   └─ GPU 0: Tesla \x1b[2JT4
      └─ id nvidia-0000:01:00.0; PCI 0000:01:00.0

This process may use CPUs 0-3 and 8GiB.

Problem: NVIDIA device 10de:fffe at 0000:02:00.0 has no driver, so it is not offered.
  Fix: install NVIDIA's driver, and see that ` + "`nvidia-smi`" + ` lists the card.
`
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v, and (-want +got):\n%s", err, diff)
	}
}

func TestFingerprintJSON(t *testing.T) {
	text, err := inspectMachine(t, "fingerprint", "--json", "--sysroot", smallDump(t))
	var compact bytes.Buffer
	if err := errors.Join(err, json.Compact(&compact, []byte(text))); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`{"sockets":1,"cores":4,"cpus":4,`, `"usable_cpus":"0-3"`, `"numa":[{"id":0,"cpus":"0-3","memory_bytes":8589934592}]`,
		`"gpus":[{"id":"nvidia-0000:01:00.0","vendor":"nvidia",`, `"memory_bytes":0,"numa":0,"pci":"0000:01:00.0","opencl_version":""}]`, `"rdma":[]`,
	} {
		if !strings.Contains(compact.String(), want) {
			t.Errorf("%s lacks %s", &compact, want)
		}
	}
}

func TestFingerprintOfAKFDTree(t *testing.T) {
	folder := t.TempDir()
	if err := exec.Command(testenv.Program(t, "tar"), "-xf", testenv.Data(t, "gpus/amd-kfd/topo-mi210-xgmi-pcie.tar.gz"), "-C", folder).Run(); err != nil {
		t.Fatal(err)
	}
	got, err := inspectMachine(t, "fingerprint", "--sysroot", filepath.Join(folder, "topo-mi210-xgmi-pcie"))
	if err != nil || strings.Count(got, "capability gfx90a") != 8 || !strings.Contains(got, "1 link to GPU 4,6-7") {
		t.Errorf("error %v, and:\n%s", err, got)
	}
}

func TestDoctorFailsOnlyOnAProblem(t *testing.T) {
	folder := smallDump(t)
	got, err := inspectMachine(t, "doctor", "--sysroot", folder)
	if !errors.Is(err, exitCode(1)) || !strings.Contains(got, "0000:02:00.0 has no driver") {
		t.Errorf("error %v, and:\n%s", err, got)
	}
	if err := os.Symlink("vfio-pci", filepath.Join(folder, "sys/bus/pci/devices/0000:02:00.0/driver")); err != nil {
		t.Fatal(err)
	}
	got, err = inspectMachine(t, "doctor", "--sysroot", folder)
	if err != nil || !strings.Contains(got, "Note: ") || !strings.HasSuffix(got, "Nothing is wrong.\n") {
		t.Errorf("error %v, and:\n%s", err, got)
	}
}

func TestDoctorOnThisMachine(t *testing.T) {
	text, verdict := inspectMachine(t, "doctor", "--json")
	var got view.Diagnosis
	if err := json.Unmarshal([]byte(text), &got); err != nil || got.Healthy != (verdict == nil) || strings.Contains(text, "could not be tried") {
		t.Errorf("errors %v and %v, and:\n%s", verdict, err, text)
	}
}
