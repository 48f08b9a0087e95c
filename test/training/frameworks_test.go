//go:build frameworks

package training

import "testing"

// These libraries take gigabytes and seldom share an environment, so each test runs only
// where its own is installed.
func startClusterFor(t *testing.T, module string) *cluster {
	t.Helper()
	if err := findMissing(module); err != nil {
		t.Skip(err)
	}
	return startCluster(t)
}

func TestTensorFlow(t *testing.T) {
	c := startClusterFor(t, "tensorflow")
	c.addNodes(2)
	const command = "python3 with_tensorflow.py"
	expectAgreement(t, c.run("tensorflow", task("main", 2, command)), 2)
	// The worker and the parameter server never end, and the job does when its chief has.
	expectAgreement(t, c.run("tensorflow", task("chief", 1, command), task("worker", 1, command), task("ps", 1, command)), 1)
}

func TestJAX(t *testing.T) {
	c := startClusterFor(t, "jax")
	c.addGPUNodes(2)
	expectAgreement(t, c.run("jax",
		task("whole", 1, "python3 with_jax.py"),
		task("split", 1, "python3 with_jax.py", "gpus = 2", `launch = "gpu"`)), 3)
}

func TestLightning(t *testing.T) {
	c := startClusterFor(t, "lightning")
	c.addGPUNodes(2)
	expectAgreement(t, c.run("pytorch", task("main", 2, "python3 with_lightning.py 2 1", "gpus = 1", `launch = "gpu"`)), 2)
}

func TestLightningStartsItsOwnRanks(t *testing.T) {
	c := startClusterFor(t, "lightning")
	c.addNodes(2)
	expectAgreement(t, c.run("pytorch", task("main", 2, "python3 with_lightning.py 2 2")), 4)
}

func TestAccelerate(t *testing.T) {
	c := startClusterFor(t, "accelerate")
	c.addGPUNodes(1)
	expectAgreement(t, c.run("pytorch", task("main", 1, "python3 with_accelerate.py", "gpus = 2", `launch = "gpu"`)), 2)
}
