package e2e

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/test/testenv"
)

// The pods ask for more GPUs than there are, and never end. So the cluster fills
// up, and what is left waiting must fit nowhere.
func TestAlibabaTraceFillsADurableCluster(t *testing.T) {
	t.Parallel()
	nodes := readTrace(t, "openb_node_list_gpu_node.csv")
	pods := readTrace(t, "openb_pod_list_default.csv.gz")
	if len(pods) != 8152 {
		t.Fatalf("the trace has %d pods, not 8,152", len(pods))
	}
	c := startCluster(t, 3, "--allow-simulated")

	var rows []string
	for _, node := range nodes {
		cpus := structs.MilliCPU(number(t, node["cpu_milli"]))
		rows = append(rows, fmt.Sprintf("%s,%v,%sMiB,%s,%s", node["sn"], cpus, node["memory_mib"], node["gpu"], node["model"]))
	}
	check(t, c.Simulate(bounded(t), "name,cpus,memory,gpus,gpu_model", rows))

	ctx := bounded(t)
	asks := map[string]resources{}
	var submitters errgroup.Group
	submitters.SetLimit(64)
	for _, pod := range pods {
		ask := resources{
			cpus:   structs.MilliCPU(number(t, pod["cpu_milli"])),
			memory: max(structs.Bytes(number(t, pod["memory_mib"]))*structs.MiB, structs.MinMemory),
			gpus:   structs.MilliGPU(number(t, pod["num_gpu"])) * structs.WholeGPU, // a fraction counts as 1
		}
		asks[pod["name"]] = ask
		submitters.Go(func() error {
			task := structs.TaskSpec{Command: structs.Command{Args: []string{"serve"}}, CPUs: ask.cpus, Memory: ask.memory, GPUs: ask.gpus}
			_, err := c.API.Submit(ctx, &structs.JobSpec{Name: pod["name"], Tasks: []structs.TaskSpec{task}})
			return err
		})
	}
	check(t, submitters.Wait())

	var running, pending int
	testenv.Eventually(t, "all that fits is running, and the nodes hold exactly that", func() bool {
		jobs, err := sdk.Collect(c.API.Jobs(t.Context(), sdk.JobFilter{}))
		check(t, err)
		fleet, err := sdk.Collect(c.API.Nodes(t.Context()))
		check(t, err)
		free, held := survey(t, fleet)
		var asked resources
		running, pending = 0, 0
		for _, job := range jobs {
			switch ask := asks[job.Name]; {
			case job.State == structs.JobRunning:
				asked, running = asked.plus(ask), running+1
			case job.State != structs.JobPending:
				t.Fatalf("%s is %s: %s", job.Name, job.State, job.Message)
			case slices.ContainsFunc(free, ask.fitIn):
				return false
			default:
				pending++
			}
		}
		return asked == held
	})
	t.Logf("%d pods run on %d nodes, and %d wait", running, len(nodes), pending)

	u := c.admin(t)
	status := read[view.Cluster](u, "cluster", "status")
	if running+pending != len(pods) || status.Allocations != (view.AllocationTotals{Live: running, PlacedTotal: uint64(running)}) {
		t.Errorf("of %d pods, %d run and %d wait; the cluster counts %+v", len(pods), running, pending, status.Allocations)
	}
	if result := read[view.Check](u, "cluster", "check"); !result.OK || len(result.Replicas) != 3 {
		t.Errorf("cluster check: %+v", result)
	}
}

type resources struct {
	cpus   structs.MilliCPU
	memory structs.Bytes
	gpus   structs.MilliGPU
}

func (r resources) plus(other resources) resources {
	return resources{r.cpus + other.cpus, r.memory + other.memory, r.gpus + other.gpus}
}

func (r resources) fitIn(room resources) bool {
	return r.cpus <= room.cpus && r.memory <= room.memory && r.gpus <= room.gpus
}

// survey returns what each node has free, and what all of them hold.
func survey(t *testing.T, fleet []view.Node) (free []resources, held resources) {
	for _, node := range fleet {
		here := resources{cpus: node.CPUsHeld, memory: structs.Bytes(node.MemoryHeldBytes)}
		for _, gpu := range node.GPUs {
			here.gpus += gpu.Held
		}
		room := resources{
			cpus:   structs.MilliCPU(node.CPUs.Len())*structs.WholeCPU - here.cpus,
			memory: structs.Bytes(node.MemoryBytes) - here.memory,
			gpus:   structs.MilliGPU(len(node.GPUs))*structs.WholeGPU - here.gpus,
		}
		if !(resources{}).fitIn(room) {
			t.Fatalf("node %s has promised more than it has: %+v are free", node.Name, room)
		}
		free, held = append(free, room), held.plus(here)
	}
	return free, held
}

// readTrace returns each row of a CSV file by its columns' names.
func readTrace(t *testing.T, name string) []map[string]string {
	file, err := os.Open(testenv.Data(t, "traces/alibaba/"+name))
	check(t, err)
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		text, err = gzip.NewReader(file)
		check(t, err)
	}
	records, err := csv.NewReader(text).ReadAll()
	check(t, err)
	var rows []map[string]string
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, column := range records[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func number(t *testing.T, text string) int {
	n, err := strconv.Atoi(text)
	check(t, err)
	return n
}
