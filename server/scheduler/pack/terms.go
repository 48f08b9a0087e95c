package pack

import (
	"math"
	"slices"

	"github.com/muster/muster/structs"
)

// Leftovers and stranded GPUs count in full. The other terms only might be lost, and count
// for less. Half or twice any of these moves the allocated share by a few tenths of a point.
const (
	scarcityWeight = 0.5
	brokenWeight   = 0.1
	// bestFitWeight keeps large nodes whole even before anything large has been asked for.
	bestFitWeight = 0.01

	// impatience is the odds, at each arrival, that a GPU gets nothing more.
	impatience = 0.02
	// splits makes at most eight appetites, which is what a cost takes to work out.
	splits = 3
)

// What is free on a GPU is looked up in steps.
const (
	step  = structs.WholeGPU / steps
	steps = 200
)

func newScore(kinds []kind, scarcity float64) *Score {
	s := &Score{scarcity: Cost(scarcityWeight * scarcity * float64(milliGPU))}
	total := weightOf(kinds)
	if total == 0 {
		return s
	}
	s.priceLeftovers(kinds, total)
	s.priceBrokenSets(kinds)
	for _, group := range split(kinds, splits) {
		cpu, memory := meanOf(group, cpuPerGPU), meanOf(group, memoryPerGPU)
		s.appetites = append(s.appetites, appetite{
			perCPU: rate(cpu), perMebibyte: rate(memory),
			weight: int64(weightOf(group) / total * float64(milliGPU)),
		})
	}
	return s
}

// priceLeftovers works out how much of each free part of a GPU will never be used, if it takes
// only the fractions that improve its outlook, and may be left as it is at any arrival.
func (s *Score) priceLeftovers(kinds []kind, total float64) {
	var chance [steps]float64 // that an arrival is of each size
	for _, k := range kinds {
		if k.GPUs < structs.WholeGPU {
			chance[max(k.GPUs/step, 1)] += k.weight / total
		}
	}
	var sizes []int
	for size, p := range chance {
		if p > 0 {
			sizes = append(sizes, size)
		}
	}
	var waste [steps]float64
	for free := 1; free < steps; free++ {
		// Each pass turns down more fractions, and lowers the waste, until it settles.
		for waste[free] = float64(free); ; {
			sum, odds := impatience*float64(free), impatience
			for _, size := range sizes {
				if size <= free && waste[free-size] < waste[free] {
					sum, odds = sum+chance[size]*waste[free-size], odds+chance[size]
				}
			}
			if sum/odds >= waste[free] {
				break
			}
			waste[free] = sum / odds
		}
		s.leftover[free] = Cost(waste[free] / steps * float64(GPU))
	}
}

// priceBrokenSets charges for the whole GPUs that requests for several would leave over.
func (s *Score) priceBrokenSets(kinds []kind) {
	var volume [structs.MaxGPUs + 1]float64 // by how many GPUs a request has
	var total float64
	for _, k := range kinds {
		volume[k.GPUs.Devices()] += k.weight * float64(k.GPUs)
		total += k.weight * float64(k.GPUs)
	}
	for whole := range s.broken {
		var over float64
		for size := 2; size < len(volume); size++ {
			over += volume[size] / total * float64(whole%size)
		}
		s.broken[whole] = Cost((brokenWeight*over + bestFitWeight*math.Sqrt(float64(whole))) * float64(GPU))
	}
}

// split halves some requests, and the halves again, each time by whichever of CPU and memory
// they differ in most. A few groups then stand for any number of kinds. It reorders kinds.
func split(kinds []kind, times int) [][]kind {
	if times == 0 {
		return [][]kind{kinds}
	}
	by := cpuPerGPU
	if spreadOf(kinds, memoryPerGPU) > spreadOf(kinds, cpuPerGPU) {
		by = memoryPerGPU
	}
	mean, low := meanOf(kinds, by), 0
	for i := range kinds {
		if by(&kinds[i]) < mean {
			kinds[low], kinds[i] = kinds[i], kinds[low]
			low++
		}
	}
	if low == 0 || low == len(kinds) {
		return [][]kind{kinds}
	}
	return slices.Concat(split(kinds[:low], times-1), split(kinds[low:], times-1))
}

func cpuPerGPU(k *kind) float64 { return float64(k.CPUs) / float64(k.GPUs) }

func memoryPerGPU(k *kind) float64 {
	return float64(k.Memory) / float64(structs.MiB) / float64(k.GPUs)
}

// rate inverts a need per GPU.
func rate(perGPU float64) int64 { return int64(min((1<<rateBits)/perGPU, maxRate)) }

func weightOf(kinds []kind) (total float64) {
	for i := range kinds {
		total += kinds[i].weight
	}
	return total
}

func meanOf(kinds []kind, value func(*kind) float64) float64 {
	var sum float64
	for i := range kinds {
		sum += kinds[i].weight * value(&kinds[i])
	}
	return sum / weightOf(kinds)
}

// spreadOf is how far a value lies from its mean, as a part of that mean, summed by weight.
func spreadOf(kinds []kind, value func(*kind) float64) (sum float64) {
	mean := meanOf(kinds, value)
	for i := range kinds {
		sum += kinds[i].weight * math.Abs(value(&kinds[i])/mean-1)
	}
	return sum
}
