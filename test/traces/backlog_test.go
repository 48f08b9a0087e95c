//go:build traces

package traces

import (
	"slices"
	"testing"

	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/fleet"
)

func TestOneJobDoesNotWaitBehindAnotherUsersHundredThousand(t *testing.T) {
	t.Parallel()
	job := simulate.NewJob("job")
	job.User, job.GPUs, job.Duration = "many", structs.WholeGPU, structs.Minute
	config := simulate.Config{
		Nodes: []structs.NodeProfile{fleet.Shape{CPUs: 64, Memory: 512 * structs.GiB, GPUs: 8, NUMANodes: 1}.Profile("n1")},
		Jobs:  slices.Repeat([]simulate.Job{job}, 100_000),
	}
	job.User, job.Submit = "one", 10*structs.Minute+structs.Second
	config.Jobs = append(config.Jobs, job)
	replay, err := simulate.Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	if one := replay.Report().Users[1]; one.Started != 1 || one.Wait.Max != 59 {
		t.Errorf("it did not get the first GPU to come free: %+v", one)
	}
}
