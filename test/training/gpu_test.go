package training

import (
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/test/testenv"
)

// TestRealGPUTrains has one rank in each job, since NCCL refuses two on one GPU. It needs
// no checkout: build it with `go test -c`, and name muster in $MUSTER_TEST_BINARY.
func TestRealGPUTrains(t *testing.T) {
	if _, err := os.Stat("/dev/nvidiactl"); err != nil {
		t.Skip("it needs an NVIDIA GPU")
	}
	for _, test := range []struct{ name, module, framework, launch, command, device string }{
		{"torchrun", "torch", "pytorch", "node", "torchrun with_torch.py", "cuda:0"},
		{"python", "torch", "pytorch", "gpu", "python3 with_torch.py", "cuda:0"},
		{"lightning", "lightning", "pytorch", "gpu", "python3 with_lightning.py 1 1", "cuda:0"},
		{"accelerate", "accelerate", "pytorch", "gpu", "python3 with_accelerate.py", "cuda:0"},
		{"jax", "jax", "jax", "gpu", "python3 with_jax.py", "gpu"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if err := findMissing(test.module); err != nil {
				testenv.Missing(t, err.Error())
			}
			c := startCluster(t)
			c.addNodes(1)
			output := c.run(test.framework, task("main", 1, test.command, "gpus = 1", `launch = "`+test.launch+`"`))
			if expectAgreement(t, output, 1); !strings.Contains(output, " on "+test.device) {
				t.Errorf("it did not train on %s:\n%s", test.device, output)
			}
		})
	}
}
