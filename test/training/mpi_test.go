//go:build training

package training

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

func TestMPIAcrossTwoNodesOfOneAddress(t *testing.T) {
	testenv.Program(t, "mpicc")
	c := startCluster(t)
	source := filepath.Join(testenv.Checkout(t), "docs", "examples", "mpi", "sum.c")
	if output, err := exec.CommandContext(c.ctx, "mpicc", "-o", filepath.Join(c.dir, "sum"), source).CombinedOutput(); err != nil {
		t.Fatalf("mpicc: %v\n%s", err, output)
	}
	c.addNodes(2, "--advertise", "127.0.0.1")

	output := c.muster("run", "--nodes", "2", "--cpus", "1.5", "--memory", "512MiB", "--framework", "mpi", "--", "mpirun", "./sum")
	for rank := range 4 {
		if !strings.Contains(output, fmt.Sprintf("rank %d of 4 on n", rank)) {
			t.Errorf("rank %d did not report:\n%s", rank, output)
		}
	}
	if strings.Count(output, "on n1: the sum is 6") != 2 || strings.Count(output, "on n2: the sum is 6") != 2 {
		t.Errorf("each node should have two ranks with the right sum:\n%s", output)
	}
}
