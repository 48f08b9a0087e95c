// Package fleet describes nodes that are only simulated.
package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/table"
)

// MaxNodes is several times what one cluster is meant for.
const MaxNodes = 100_000

// ReadNodes reads a CSV file of nodes. Its columns go by name: name, cpus and
// memory, and optionally gpus, gpu_model, numa and rack; or those of Alibaba's trace.
func ReadNodes(r io.Reader) ([]structs.NodeProfile, error) {
	var nodes []structs.NodeProfile
	seen := map[string]bool{}
	adding := func(parse func(table.Row) (structs.NodeProfile, error)) func(table.Row) error {
		return func(row table.Row) error {
			node, err := parse(row)
			switch {
			case err != nil:
				return err
			case seen[node.Name]:
				return fmt.Errorf("an earlier row has the name %s too", node.Name)
			case len(nodes) == MaxNodes:
				return fmt.Errorf("a file has at most %d nodes", MaxNodes)
			}
			nodes, seen[node.Name] = append(nodes, node), true
			return node.Validate()
		}
	}
	err := table.Read(r,
		table.Layout{Required: []string{"name", "cpus", "memory"}, Optional: []string{"gpus", "gpu_model", "numa", "rack"}, Each: adding(parseNode)},
		table.Layout{Required: []string{"sn", "cpu_milli", "memory_mib"}, Optional: []string{"gpu", "model"}, Each: adding(parseAlibabaNode)},
	)
	if err == nil && len(nodes) == 0 {
		err = errors.New("the file lists no nodes")
	}
	return nodes, err
}

func parseNode(row table.Row) (structs.NodeProfile, error) {
	shape := Shape{GPUModel: row["gpu_model"], NUMANodes: 1}
	err := cmp.Or(
		row.Whole("cpus", 1, structs.MaxCPUs, &shape.CPUs),
		row.Parse("memory", shape.Memory.Set),
		row.Whole("gpus", 0, structs.MaxGPUs, &shape.GPUs),
		row.Whole("numa", 1, structs.MaxNUMANodes, &shape.NUMANodes),
	)
	if err != nil {
		return structs.NodeProfile{}, err
	}
	node := shape.Profile(row["name"])
	if rack := row["rack"]; rack != "" {
		node.Labels = map[string]string{"rack": rack}
	}
	return node, nil
}

func parseAlibabaNode(row table.Row) (structs.NodeProfile, error) {
	const whole = int(structs.WholeCPU)
	var milliCPUs, mib, gpus int
	err := cmp.Or(
		row.Whole("cpu_milli", whole, structs.MaxCPUs*whole, &milliCPUs),
		row.Whole("memory_mib", 1, int(structs.PiB/structs.MiB), &mib),
		row.Whole("gpu", 0, structs.MaxGPUs, &gpus),
	)
	if err != nil {
		return structs.NodeProfile{}, err
	}
	shape := Shape{CPUs: milliCPUs / whole, Memory: structs.Bytes(mib) * structs.MiB, GPUs: gpus, GPUModel: row["model"], NUMANodes: 1}
	return shape.Profile(row["sn"]), nil
}

// Shape is the size of a simulated node.
type Shape struct {
	CPUs      int
	Memory    structs.Bytes
	GPUs      int
	GPUModel  string
	NUMANodes int // at least 1; they split the rest evenly
}

// Profile describes a node of this shape, with one CPU to a core.
func (s Shape) Profile(name string) structs.NodeProfile {
	var h structs.Hardware
	for n := range s.NUMANodes {
		id := structs.NUMAID(n)
		var cpus []int
		for cpu := n * s.CPUs / s.NUMANodes; cpu < (n+1)*s.CPUs/s.NUMANodes; cpu++ {
			cpus = append(cpus, cpu)
			h.Cores = append(h.Cores, structs.Core{Socket: n, NUMA: id, CPUs: structs.NewCPUSet(cpu)})
		}
		memory := s.Memory*structs.Bytes(n+1)/structs.Bytes(s.NUMANodes) - s.Memory*structs.Bytes(n)/structs.Bytes(s.NUMANodes)
		h.NUMA = append(h.NUMA, structs.NUMANode{ID: id, CPUs: structs.NewCPUSet(cpus...), Memory: memory})
		h.CPUs = h.CPUs.Union(h.NUMA[n].CPUs)
	}
	for i := range s.GPUs {
		h.GPUs = append(h.GPUs, structs.GPU{
			ID: structs.GPUID(fmt.Sprintf("GPU-%s-%d", name, i)), Vendor: "simulated", Model: cmp.Or(s.GPUModel, "simulated"),
			NUMA: structs.NUMAID(i * s.NUMANodes / s.GPUs),
		})
	}
	return structs.NodeProfile{
		Name: name, Address: "127.0.0.1", Hardware: h, Ports: structs.DefaultPorts, Simulated: true, Version: structs.Version,
	}
}
