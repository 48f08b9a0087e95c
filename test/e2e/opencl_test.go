package e2e

import (
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

//go:embed testdata/squares.c
var squaresSource string

func TestOpenCLProgramRunsOnAPoCLDevice(t *testing.T) {
	t.Parallel()
	compiler := testenv.Program(t, "gcc")
	drivers, _ := filepath.Glob("/etc/OpenCL/vendors/pocl*.icd")
	headers, _ := filepath.Glob("/usr/include/CL/cl.h")
	if len(drivers) == 0 || len(headers) == 0 {
		testenv.Missing(t, "it needs PoCL and OpenCL's headers (Debian's pocl-opencl-icd and ocl-icd-opencl-dev)")
	}
	c := startCluster(t, 1)
	c.addNode(t, "n1", "--opencl-cpu")
	u := c.admin(t)

	u.write("squares.c", squaresSource)
	if output, err := exec.Command(compiler, "-o", u.path("squares"), u.path("squares.c"), "-lOpenCL").CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, output)
	}
	devices := u.node("n1").GPUs
	i := slices.IndexFunc(devices, func(device view.NodeGPU) bool { return device.PCI == "" && device.OpenCLVersion != "" })
	if i < 0 {
		t.Fatalf("the node offers no OpenCL CPU device: %+v", devices)
	}

	u.write("job.hcl", fmt.Sprintf(`
		job "squares" {
		  task "main" {
		    command   = ["./squares"]
		    gpus      = 1
		    gpu_model = %q
		    require   = { opencl_version = ">=1.2" }
		    env       = { POCL_CACHE_DIR = "cache" }
		  }
		}`, devices[i].Model))
	if sum := u.muster("run", "job.hcl"); sum != "332833500" {
		t.Errorf("the squares below 1000 add up to %q", sum)
	}
	s := u.expectStory("squares", "job succeeded", "main.0#1 succeeded exit 0")
	if given := s.Allocations[0].GPUs; len(given) != 1 || given[0].ID != devices[i].ID {
		t.Errorf("the task was given %+v, not %s", given, devices[i].ID)
	}
}
