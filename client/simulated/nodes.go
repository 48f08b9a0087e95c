package simulated

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/muster/muster/structs"
)

// MaxNodes is several times what one cluster is meant for.
const MaxNodes = 100_000

// ReadNodes reads a CSV file of nodes. Its columns go by name: name, cpus and
// memory, and optionally gpus, gpu_model, numa and rack.
func ReadNodes(r io.Reader) ([]structs.NodeProfile, error) {
	var nodes []structs.NodeProfile
	seen := map[string]bool{}
	err := readTable(r, []string{"name", "cpus", "memory"}, []string{"gpus", "gpu_model", "numa", "rack"}, func(row map[string]string) error {
		node, err := parseNode(row)
		switch {
		case err != nil:
			return err
		case seen[node.Name]:
			return fmt.Errorf("an earlier row has the name %s too", node.Name)
		case len(nodes) == MaxNodes:
			return fmt.Errorf("a file has at most %d nodes", MaxNodes)
		}
		nodes, seen[node.Name] = append(nodes, node), true
		return nil
	})
	if err == nil && len(nodes) == 0 {
		err = errors.New("the file lists no nodes")
	}
	return nodes, err
}

func parseNode(row map[string]string) (structs.NodeProfile, error) {
	shape := Shape{GPUModel: row["gpu_model"]}
	err := errors.Join(
		parseCount("cpus", row["cpus"], 1, structs.MaxCPUs, &shape.CPUs),
		parseCount("gpus", cmp.Or(row["gpus"], "0"), 0, structs.MaxGPUs, &shape.GPUs),
		parseCount("numa", cmp.Or(row["numa"], "1"), 1, structs.MaxNUMANodes, &shape.NUMANodes),
	)
	if err != nil {
		return structs.NodeProfile{}, err
	}
	if err := shape.Memory.Set(row["memory"]); err != nil {
		return structs.NodeProfile{}, fmt.Errorf("memory: %w", err)
	}
	node := shape.Profile(row["name"])
	if rack := row["rack"]; rack != "" {
		node.Labels = map[string]string{"rack": rack}
	}
	return node, node.Validate()
}

func parseCount(column, text string, least, most int, into *int) error {
	// A spreadsheet may have written 8 as 8.0.
	n, err := strconv.ParseFloat(text, 64)
	if *into = int(n); err != nil || float64(*into) != n || *into < least || *into > most {
		return fmt.Errorf("%s: %q is not a whole number from %d to %d", column, text, least, most)
	}
	return nil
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
