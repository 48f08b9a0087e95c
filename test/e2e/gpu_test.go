package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

// These tests take turns, since they have one GPU among them. They need no
// checkout: build them with `go test -c`, and name muster in $MUSTER_TEST_BINARY.

// needRealGPU returns a Python that has PyTorch with CUDA. It asks nothing of
// Muster, so that a GPU which Muster misses is a failure.
func needRealGPU(t *testing.T) (python string) {
	t.Helper()
	if _, err := os.Stat("/dev/nvidiactl"); err != nil {
		t.Skip("it needs an NVIDIA GPU")
	}
	python = testenv.Program(t, "python3")
	if exec.Command(python, "-c", "import torch; assert torch.version.cuda").Run() != nil {
		testenv.Missing(t, "it needs a python3 that has PyTorch with CUDA")
	}
	return python
}

const matrixProduct = `
import torch
ones = torch.ones(512, 512, device="cuda")
print(torch.cuda.device_count(), int((ones @ ones)[0, 0]))`

func TestRealGPURunsACUDAProgramLocally(t *testing.T) {
	python := needRealGPU(t)
	u := newUser(t, filepath.Join(t.TempDir(), "absent.json"))
	if got := u.muster("run", "--local", "--gpus", "1", "--", python, "-c", matrixProduct); got != "1 512" {
		t.Errorf("the program should see 1 GPU and compute 512, and printed %q", got)
	}
}

func TestRealGPUIsClosedToATaskWithoutGPUs(t *testing.T) {
	python := needRealGPU(t)
	c := startCluster(t, 1)
	c.addNode(t, "n1")
	u := c.admin(t)
	count := func(gpus string, prefix ...string) string {
		args := append([]string{"run", "--gpus", gpus, "--cpus", "1", "--memory", "8GiB", "--"}, prefix...)
		return u.muster(append(args, python, "-c", countCUDADevices)...)
	}
	uncover := []string{"env", "-u", "CUDA_VISIBLE_DEVICES"}

	if seen := count("0"); seen != "0" {
		t.Errorf("a task without gpus sees %s", seen)
	}
	u.needEnforced("n1", "devices")
	if seen := count("0", uncover...); seen != "0" {
		t.Errorf("a task without gpus sees %s once it unsets CUDA_VISIBLE_DEVICES", seen)
	}
	if seen := count("1", uncover...); seen != "1" {
		t.Errorf("a task with one GPU sees %s once it unsets CUDA_VISIBLE_DEVICES", seen)
	}
}

// countCUDADevices asks the driver itself, and leaves the count at 0 on an error.
const countCUDADevices = `
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(0)
cuda.cuInit(0)
cuda.cuDeviceGetCount(ctypes.byref(count))
print(count.value)`

// occupy holds a part of the GPU's memory, and computes until it is released.
const occupy = `
import os, sys, torch
total = torch.cuda.get_device_properties(0).total_memory
held = torch.ones(int(total * float(sys.argv[1])), dtype=torch.uint8, device="cuda")
ones = torch.ones(4096, 4096, device="cuda")
while os.path.exists("hold"):
    (ones @ ones).sum().item()`

func TestRealGPUIsSharedByHalvesAndTheOneThatOverrunsIsStopped(t *testing.T) {
	python := needRealGPU(t)
	c := startCluster(t, 1)
	c.addNode(t, "n1")
	u := c.admin(t)
	u.write("hold", "")
	half := func(part float64) string {
		return u.submit("--gpus", "0.5", "--cpus", "1", "--memory", "8GiB", "--", python, "-c", occupy, fmt.Sprint(part))
	}

	const modestPart = 0.1
	modest := half(modestPart)
	held := int64(modestPart * 0.9 * float64(u.node("n1").GPUs[0].MemoryBytes)) // CUDA's total is a little below NVML's
	testenv.Eventually(t, "status shows the modest job's use of the GPU", func() bool {
		usage := u.awaitRunning(modest, 1)[0].Usage
		return usage != nil && usage.GPUMemoryBytes >= held && usage.GPUUtilization > 0
	})

	greedy := half(0.7)
	u.awaitFinal(greedy)
	stopped := u.expectStory(greedy, "job failed", "main.0#1 failed out_of_gpu_memory")
	expectText(t, "the message", strings.ToLower(stopped.Message), "gpu", "share")

	u.expectStory(modest, "job running", "main.0#1 running")
	u.remove("hold")
	u.muster("wait", modest)
	finished := u.expectStory(modest, "job succeeded", "main.0#1 succeeded exit 0").Allocations[0]
	if got, other := finished.GPUs, stopped.Allocations[0].GPUs; len(got) != 1 || got[0] != other[0] || got[0].Share != structs.WholeGPU/2 {
		t.Errorf("the jobs should have had a half each of one GPU, and had %+v and %+v", got, other)
	}
	if usage := finished.Usage; usage == nil || usage.GPUMemoryPeakBytes < held || usage.GPUUtilization <= 0 || usage.GPUJoules <= 0 {
		t.Errorf("the modest job held at least %d bytes of a busy GPU, and its measured use is %+v", held, usage)
	}
	t.Log(stopped.Message, "\n", u.muster("status", modest))
}
