//go:build traces

package traces

import (
	"compress/gzip"
	"fmt"
	"os"
	"testing"

	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/fleet"
	"github.com/muster/muster/test/testenv"
)

func TestPhillyWaitsFarLessThanInStrictOrder(t *testing.T) {
	t.Parallel()
	jobs := readPhilly(t)
	simulate.LimitTimes(jobs, 2)
	all, large := replayPhilly(t, jobs, structs.QueueSpec{})
	strictAll, strictLarge := replayPhilly(t, jobs, structs.QueueSpec{Order: structs.OrderFIFO, Backfill: new(false)})
	if all > strictAll/30 {
		t.Errorf("the mean wait is %.1f h, above 1/30 of strict order's %.1f h", all, strictAll)
	}
	if large > strictLarge/2 {
		t.Errorf("that of large jobs is %.1f h, above 1/2 of strict order's %.1f h", large, strictLarge)
	}
}

func TestPhillyFinishesWithNoTimeLimits(t *testing.T) {
	t.Parallel()
	replayPhilly(t, readPhilly(t), structs.QueueSpec{})
}

func readPhilly(t *testing.T) []simulate.Job {
	file, err := os.Open(testenv.Data(t, "traces/philly/philly.csv.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	jobs, err := simulate.ReadJobs(text, "philly")
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

// replayPhilly runs every job on 64 nodes of 8 GPUs, and returns the mean wait in hours: of
// all, and of those with 16 GPUs or more.
func replayPhilly(t *testing.T, jobs []simulate.Job, queue structs.QueueSpec) (all, large float64) {
	queue.Name = structs.DefaultQueue
	config := simulate.Config{Jobs: jobs, Queues: []structs.QueueSpec{queue}}
	for i := range 64 {
		config.Nodes = append(config.Nodes, fleet.Shape{CPUs: 64, Memory: 512 * structs.GiB, GPUs: 8, NUMANodes: 1}.Profile(fmt.Sprint("n", i)))
	}
	replay, err := simulate.Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	report := replay.Report()
	if report.Jobs.Succeeded != len(jobs) {
		t.Fatalf("not all jobs succeeded: %+v", report.Jobs)
	}
	all, large = report.All.Wait.Mean/3600, report.Sizes[len(report.Sizes)-1].Wait.Mean/3600
	t.Logf("mean wait %.2f h, and with 16 GPUs or more %.1f h; %d preemptions lost %.0f GPU-hours", all, large, report.All.Preemptions, report.All.LostHours)
	return all, large
}
