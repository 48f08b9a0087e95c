package fit_test

import (
	"reflect"
	"testing"

	"github.com/muster/muster/server/scheduler/fit"
	"github.com/muster/muster/structs"
)

type require = map[string]string

// assorted has an H100, and an AMD GPU with less memory.
func assorted() *structs.Node {
	node := machine{numa: 2, cores: 2, threads: 2, memory: 8 * gib, gpus: 1}.node()
	node.Labels = map[string]string{"rack": "r1", "rdma": "roce"}
	nvidia, amd := &node.Hardware.GPUs[0], &node.Hardware.GPUs[1]
	nvidia.Capability, nvidia.OpenCLVersion, nvidia.Driver = "9.0", "3.0", "580.65.06"
	amd.Vendor, amd.Model, amd.Memory = structs.AMD, "Instinct MI210", 64*gib
	amd.Capability, amd.OpenCLVersion, amd.ComputeUnits = "gfx90a", "2.0", 104
	return node
}

func TestMatch(t *testing.T) {
	const onNVIDIA, onAMD, anywhere = "cpus 0 numa0=1GiB g0", "cpus 2 numa1=1GiB g1", "cpus 0 numa0=1GiB"
	unmet, wrong := fit.RequireUnmet.String(), fit.WrongGPUs.String()
	for name, c := range map[string]struct {
		spec task
		want string
	}{
		"too many CPUs":       {task{CPUs: 8001}, fit.TooFewCPUs.String()},
		"too much memory":     {task{Memory: 17 * gib}, fit.TooLittleMemory.String()},
		"too many GPUs":       {task{GPUs: 3 * gpu}, fit.TooFewGPUs.String()},
		"model":               {task{GPUs: gpu, GPUModels: structs.GPUModels{"A100", "mi210"}}, onAMD},
		"other model":         {task{GPUs: gpu, GPUModels: structs.GPUModels{"H10"}}, wrong},
		"memory of a GPU":     {task{GPUs: gpu, GPUMemory: 80 * gib}, onNVIDIA},
		"memory of a share":   {task{GPUs: 500, GPUMemory: 41 * gib}, wrong},
		"label":               {task{Require: require{"rack": "r1"}}, anywhere},
		"other label":         {task{Require: require{"rack": "r2"}}, unmet},
		"absent label":        {task{Require: require{"zone": "a"}}, unmet},
		"absent, so unequal":  {task{Require: require{"zone": "!=a"}}, anywhere},
		"label hides":         {task{Require: require{"rdma": "roce"}}, anywhere},
		"driver":              {task{GPUs: gpu, Require: require{"driver": ">=580"}}, onNVIDIA},
		"name":                {task{Require: require{"name": "!=n1"}}, unmet},
		"node attributes":     {task{Require: require{"smt": "true", "sockets": "2", "numa_nodes": "<3"}}, anywhere},
		"vendor":              {task{GPUs: gpu, Require: require{"vendor": "AMD"}}, onAMD},
		"capability":          {task{GPUs: gpu, Require: require{"capability": ">=8.6", "mig": "false"}}, onNVIDIA},
		"unknown is not less": {task{GPUs: gpu, Require: require{"compute_units": "<200"}}, onAMD},
		"one GPU meets all":   {task{Require: require{"vendor": "amd", "opencl_version": ">=3"}}, unmet},
		"any GPU will do":     {task{Require: require{"vendor": "amd", "opencl_version": ">=2"}}, anywhere},
	} {
		t.Run(name, func(t *testing.T) { expect(t, structs.NewLedger(assorted()), c.spec, c.want) })
	}
}

func TestOwnedNodeRunsOnlyItsOwnersWork(t *testing.T) {
	node := small.node()
	node.Owner = "bob"
	expect(t, structs.NewLedger(node), task{}, fit.OtherAccount.String())
	node.Owner = "alice"
	expect(t, structs.NewLedger(node), task{}, "cpus 0 numa0=1GiB")
}

func TestNodeSpecific(t *testing.T) {
	for name, want := range map[string]bool{"rack": true, "name": true, "rdma": true, "vendor": false, "zone": false} {
		if got := fit.NewShape(&task{Require: require{name: "x"}}, "").NodeSpecific(assorted()); got != want {
			t.Errorf("requiring %s is specific to the node: %v", name, got)
		}
	}
}

func TestKeysDifferExactlyWhenShapesDo(t *testing.T) {
	specs := []task{
		{},
		{Name: "other", PerNode: 1, Require: require{}},
		{CPUs: 1},
		{Memory: 1},
		{GPUs: 1},
		{GPUMemory: 1},
		{NUMA: structs.NUMARequire},
		{Exclusive: true},
		{GPUModels: structs.GPUModels{"a", "b"}},
		{GPUModels: structs.GPUModels{"a b"}},
		{Require: require{"a": "1", "b": "2"}},
		{Require: require{"a": "1 b:2"}},
		{Ports: map[string]int{"a": 80, "b": 0}},
		{Ports: map[string]int{"x": 80, "y": 0}},
		{Ports: map[string]int{"a": 0, "b": 80}},
	}
	for _, a := range specs {
		for _, b := range specs {
			same := reflect.DeepEqual(fit.NewShape(&a, "alice"), fit.NewShape(&b, "alice"))
			if same != (fit.KeyOf(&a, "alice") == fit.KeyOf(&b, "alice")) {
				t.Errorf("the keys of %+v and %+v disagree with their shapes", a, b)
			}
		}
		if fit.KeyOf(&a, "alice") == fit.KeyOf(&a, "bob") {
			t.Errorf("two accounts share a key for %+v", a)
		}
	}
}

func TestEveryRefusalHasWords(t *testing.T) {
	for refusal := range fit.Refusal(fit.Refusals) {
		if refusal.String() == "" {
			t.Errorf("refusal %d has none", refusal)
		}
	}
}

func TestRDMAIsDiscovered(t *testing.T) {
	node, spec := small.node(), task{Require: require{"rdma": "true"}}
	expect(t, structs.NewLedger(node), spec, fit.RequireUnmet.String())
	node.Hardware.RDMA = []structs.RDMAAdapter{{Name: "mlx5_0"}}
	expect(t, structs.NewLedger(node), spec, "cpus 0 numa0=1GiB")
}
