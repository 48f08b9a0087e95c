//go:build traces

package traces

import (
	"compress/gzip"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/fleet"
	"github.com/muster/muster/test/testenv"
)

var seeds = flag.Int("seeds", 2, "how many seeds each packing figure is a mean of; the paper has 10")

// published is what FGD allocates at 130% demand, from Weng et al., "Beware of Fragmentation".
var published = []struct {
	list string
	fgd  float64
}{
	{"default", 95.39}, {"cpu050", 95.21}, {"cpu250", 93.41}, {"gpushare40", 94.15}, {"gpushare100", 86.90},
	{"gpuspec10", 94.95}, {"gpuspec33", 94.55}, {"multigpu20", 95.65}, {"multigpu50", 97.18},
}

const alibabaNodes = "traces/alibaba/openb_node_list_gpu_node.csv"

func TestPackingBeatsFGD(t *testing.T) {
	nodes := readNodes(t)
	var muster, fgd, paper allocated
	for _, row := range published {
		ours, theirs := compare(t, row.list, nodes, readPods(t, row.list))
		if row.list == "default" && ours.at130 < 95.75 {
			t.Errorf("the default list packs to %.2f%%", ours.at130)
		}
		if gap := theirs.at130 - row.fgd; row.list == "default" && max(gap, -gap) > 0.3 {
			t.Errorf("the yardstick has %.2f%% on the default list, so it is not the FGD of the paper", theirs.at130)
		}
		muster.add(ours, len(published))
		fgd.add(theirs, len(published))
		paper.add(allocated{at130: row.fgd}, len(published))
	}
	t.Logf("mean: Muster %.2f, FGD %.2f, and as published %.2f", muster, fgd, paper.at130)
	if muster.at130 < paper.at130+0.5 || muster.at100 < fgd.at100 {
		t.Error("Muster should lead by half a point at 130%, and not trail at 100%")
	}
}

// This mix owes nothing to the trace's pods: other fractions, and a hunger for memory.
func TestPackingAnotherMix(t *testing.T) {
	random, pods := rand.New(rand.NewPCG(0, 0)), make([]simulate.Job, 4000)
	sizes := []structs.MilliGPU{0, 125, 250, 250, 400, 500, 700, 1000, 1000, 1000, 2000, 4000}
	for i := range pods {
		pod := simulate.NewJob("pod")
		pod.GPUs = sizes[random.IntN(len(sizes))]
		scale := max(int64(pod.GPUs), 500)
		pod.CPUs = structs.MilliCPU(scale * []int64{2, 6, 16}[random.IntN(3)])
		pod.Memory = structs.Bytes(scale*[]int64{8, 40, 120}[random.IntN(3)]) * structs.MiB
		if pod.GPUs > 0 && pod.GPUs <= structs.WholeGPU && random.IntN(10) == 0 {
			pod.GPUModels = structs.GPUModels{"V100M32", "G3"}
		}
		pods[i] = pod
	}
	if muster, fgd := compare(t, "made up", readNodes(t), pods); muster.at100 < fgd.at100 || muster.at130 < fgd.at130 {
		t.Error("FGD packs it better")
	}
}

// allocated is the percentage of all GPUs that is held, at two levels of demand.
type allocated struct{ at100, at130 float64 }

func (mean *allocated) add(one allocated, of int) {
	mean.at100 += one.at100 / float64(of)
	mean.at130 += one.at130 / float64(of)
}

func compare(t *testing.T, name string, nodes []structs.NodeProfile, pods []simulate.Job) (muster, fgd allocated) {
	for seed := range *seeds {
		e := newExperiment(nodes, pods, seed)
		muster.add(e.measure(e.replay(t)), *seeds)
		fgd.add(e.measure(placeByFGD(nodes, pods, e.arrivals)), *seeds)
	}
	t.Logf("%-12s at 100%% and 130%%: Muster %.2f, FGD %.2f", name, muster, fgd)
	return muster, fgd
}

// experiment is pods that arrive one by one, get one try, and never leave.
type experiment struct {
	nodes    []structs.NodeProfile
	gpus     structs.MilliGPU
	arrivals []simulate.Job
}

// newExperiment shuffles the pods, and then draws from them until they ask for 130% of the GPUs.
func newExperiment(nodes []structs.NodeProfile, pods []simulate.Job, seed int) *experiment {
	e := &experiment{nodes: nodes}
	for i := range nodes {
		e.gpus += nodes[i].Hardware.Amounts().GPUs
	}
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	order := random.Perm(len(pods))
	for demand := structs.MilliGPU(0); demand < e.gpus*130/100; {
		if len(order) == 0 {
			order = append(order, random.IntN(len(pods)))
		}
		pod := pods[order[0]]
		pod.Submit, pod.Duration = structs.Duration(len(e.arrivals))*structs.Millisecond, simulate.Endless
		e.arrivals, order, demand = append(e.arrivals, pod), order[1:], demand+pod.GPUs
	}
	return e
}

// replay reports which arrivals the real planner finds a place for.
func (e *experiment) replay(t *testing.T) []bool {
	replay, err := simulate.Run(t.Context(), simulate.Config{Nodes: e.nodes, Jobs: slices.Clone(e.arrivals), NoWait: true})
	if err != nil {
		t.Fatal(err)
	}
	placed := make([]bool, len(e.arrivals))
	for p := range replay.Placements {
		placed[p.Job.Submit/structs.Millisecond] = true
	}
	return placed
}

func (e *experiment) measure(placed []bool) (result allocated) {
	var demand structs.MilliGPU
	for i, pod := range e.arrivals {
		if placed[i] {
			result.at130 += e.percent(pod.GPUs)
		}
		if demand < e.gpus {
			result.at100 = result.at130
		}
		demand += pod.GPUs
	}
	return result
}

func (e *experiment) percent(gpus structs.MilliGPU) float64 {
	return 100 * float64(gpus) / float64(e.gpus)
}

func readNodes(t *testing.T) []structs.NodeProfile {
	nodes, err := fleet.ReadNodes(openTrace(t, alibabaNodes))
	if err != nil {
		t.Fatal(err)
	}
	return nodes
}

func readPods(t *testing.T, list string) []simulate.Job {
	text, err := gzip.NewReader(openTrace(t, "traces/alibaba/openb_pod_list_"+list+".csv.gz"))
	if err != nil {
		t.Fatal(err)
	}
	pods, err := simulate.ReadJobs(text, "alibaba")
	if err != nil {
		t.Fatal(err)
	}
	return pods
}

func openTrace(t *testing.T, name string) *os.File {
	file, err := os.Open(testenv.Data(t, name))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}
