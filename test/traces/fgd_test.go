//go:build traces

package traces

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs"
)

// placeByFGD is the yardstick: fragmentation gradient descent, which is told the workload. It
// tries every GPU of every node, and takes the place that adds least to what a typical pod could
// not use. It shares no code with the scheduler, and reports which arrivals it placed.
func placeByFGD(profiles []structs.NodeProfile, workload, arrivals []simulate.Job) []bool {
	typical := typicalPods(workload)
	byModel, nodes := map[string]*fgdModel{}, make([]fgdNode, len(profiles))
	for i := range profiles {
		all, name := profiles[i].Hardware.Amounts(), profiles[i].Hardware.GPUs[0].Model
		if byModel[name] == nil {
			byModel[name] = &fgdModel{name: name}
			for _, pod := range typical {
				if pod.GPUs > 0 && pod.GPUModels.Match(name) {
					byModel[name].typical = append(byModel[name].typical, fgdPod{pod.Amounts, pod.Count})
				}
			}
		}
		nodes[i] = fgdNode{model: byModel[name], cpus: all.CPUs, memory: all.Memory}
		for gpu := range all.GPUs.Devices() {
			nodes[i].gpus[gpu] = structs.WholeGPU
		}
		nodes[i].usable = nodes[i].countUsable()
	}
	pods := 0
	for _, pod := range typical {
		pods += pod.Count
	}
	placed := make([]bool, len(arrivals))
	for i, pod := range arrivals {
		for _, model := range byModel {
			model.accepted = pod.GPUModels.Match(model.name)
		}
		placed[i] = placeOneByFGD(nodes, pod.Amounts, pods)
	}
	return placed
}

// placeOneByFGD scores as a Kubernetes plugin must, in whole points up to 100, and takes the
// first of equals. Fragmentation is what is free less what is usable.
func placeOneByFGD(nodes []fgdNode, pod structs.Amounts, typical int) bool {
	var best, tried *fgdNode
	bestAfter, bestScore := fgdNode{}, -1
	for i := range nodes {
		node := &nodes[i]
		if !node.model.accepted || node.cpus < pod.CPUs || node.memory < pod.Memory || tried != nil && *node == *tried {
			continue
		}
		tried = node
		for gpu, free := range node.gpus {
			if gpu > 0 && (pod.GPUs.Whole() || free == node.gpus[gpu-1]) {
				continue
			}
			after, fits := node.with(pod, gpu)
			if !fits {
				continue
			}
			added := (float64(node.usable-after.usable)/float64(typical) - float64(pod.GPUs)) / float64(structs.WholeGPU)
			if score := int(100 / (1 + math.Exp(added))); score > bestScore {
				best, bestAfter, bestScore = node, after, score
			}
		}
	}
	if best != nil {
		*best = bestAfter
	}
	return best != nil
}

// typicalPods returns the commonest kinds, which make up 95% of a workload, each with its
// Count. As in the paper, memory is no part of a kind.
func typicalPods(workload []simulate.Job) (kinds []simulate.Job) {
	positions := map[string]int{}
	for _, pod := range workload {
		key := fmt.Sprint(pod.CPUs, pod.GPUs, pod.GPUModels)
		if at, known := positions[key]; known {
			kinds[at].Count++
		} else {
			positions[key], kinds = len(kinds), append(kinds, pod)
		}
	}
	slices.SortStableFunc(kinds, func(a, b simulate.Job) int { return cmp.Compare(b.Count, a.Count) })
	kept := 0
	for covered := 0; covered < len(workload)*95/100; kept++ {
		covered += kinds[kept].Count
	}
	return kinds[:kept]
}

type fgdPod struct {
	structs.Amounts
	count int
}

type fgdModel struct {
	name     string
	typical  []fgdPod // those that can use it
	accepted bool     // by the pod being placed
}

type fgdNode struct {
	model  *fgdModel
	cpus   structs.MilliCPU
	memory structs.Bytes
	gpus   [8]structs.MilliGPU // the most free first
	usable int64
}

// with returns the node as it would be with a pod on the GPUs from first on.
func (n fgdNode) with(pod structs.Amounts, first int) (_ fgdNode, fits bool) {
	n.cpus, n.memory = n.cpus-pod.CPUs, n.memory-pod.Memory
	for gpu := first; gpu < first+pod.GPUs.Devices(); gpu++ {
		if n.gpus[gpu] -= min(pod.GPUs, structs.WholeGPU); n.gpus[gpu] < 0 {
			return n, false
		}
	}
	slices.SortFunc(n.gpus[:], func(a, b structs.MilliGPU) int { return int(b - a) })
	n.usable = n.countUsable()
	return n, true
}

// countUsable sums, over the typical pods that fit, the free GPU in pieces large enough for each.
func (n *fgdNode) countUsable() (total int64) {
	for i := range n.model.typical {
		pod := &n.model.typical[i]
		share := min(pod.GPUs, structs.WholeGPU)
		if n.cpus < pod.CPUs || n.gpus[pod.GPUs.Devices()-1] < share {
			continue
		}
		for gpu := 0; gpu < len(n.gpus) && n.gpus[gpu] >= share; gpu++ {
			total += int64(pod.count) * int64(n.gpus[gpu])
		}
	}
	return total
}
