package fit

import "github.com/muster/muster/structs"

// gpuMix divides GPUs that differ into those that belong together.
type gpuMix struct{ vendors, models []mask }

// enough reports whether gpus has count from one vendor.
func (m *Match) enough(gpus mask, count int) bool {
	if m.mix == nil {
		return gpus.len() >= count
	}
	for _, vendor := range m.mix.vendors {
		if (gpus & vendor).len() >= count {
			return true
		}
	}
	return false
}

func findMix(gpus []structs.GPU, among mask) *gpuMix {
	sameVendor := func(a, b *structs.GPU) bool { return a.Vendor == b.Vendor }
	sameModel := func(a, b *structs.GPU) bool { return a.Vendor == b.Vendor && a.Model == b.Model }
	if likeFirst(gpus, among, sameModel) == among {
		return nil
	}
	return &gpuMix{vendors: partition(gpus, among, sameVendor), models: partition(gpus, among, sameModel)}
}

func partition(gpus []structs.GPU, rest mask, alike func(a, b *structs.GPU) bool) []mask {
	var groups []mask
	for rest != 0 {
		group := likeFirst(gpus, rest, alike)
		groups, rest = append(groups, group), rest&^group
	}
	return groups
}

func likeFirst(gpus []structs.GPU, among mask, alike func(a, b *structs.GPU) bool) mask {
	var group mask
	for i := range among.all() {
		if alike(&gpus[among.first()], &gpus[i]) {
			group |= bit(i)
		}
	}
	return group
}

// findTwins marks each GPU that has the NUMA node and the links of the one before
// it. Where links are uniform or unknown, that leaves a search little to try.
func findTwins(gpus []structs.GPU) mask {
	var twins mask
	for i := 1; i < len(gpus); i++ {
		twin := gpus[i].NUMA == gpus[i-1].NUMA
		for other := 0; twin && other < len(gpus[i].Links); other++ {
			twin = other == i || other == i-1 || link(gpus, i, other) == link(gpus, i-1, other)
		}
		if twin {
			twins |= bit(i)
		}
	}
	return twins
}
