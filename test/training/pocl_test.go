//go:build training || frameworks

package training

import (
	"path/filepath"

	"github.com/muster/muster/test/testenv"
)

// addGPUNodes adds nodes that have two of PoCL's CPU devices as their GPUs.
func (c *cluster) addGPUNodes(count int) {
	c.t.Helper()
	if drivers, _ := filepath.Glob("/etc/OpenCL/vendors/pocl*.icd"); len(drivers) == 0 {
		testenv.Missing(c.t, "it needs PoCL (Debian's pocl-opencl-icd)")
	}
	c.t.Setenv("POCL_DEVICES", "pthread pthread")
	c.addNodes(count, "--opencl-cpu")
}
