package fit

import (
	"iter"
	"math/bits"
)

// mask is a set of positions in Hardware.NUMA or in Hardware.GPUs.
type mask uint64

func bit(position int) mask { return 1 << position }

func (m mask) len() int { return bits.OnesCount64(uint64(m)) }

func (m mask) has(position int) bool { return m&bit(position) != 0 }

func (m mask) first() int { return bits.TrailingZeros64(uint64(m)) }

func (m mask) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := m; rest != 0 && yield(rest.first()); {
			rest &= rest - 1
		}
	}
}

// sample returns at most n members, spread evenly through m.
func (m mask) sample(n int) mask {
	var kept mask
	stride, passed := (m.len()+n-1)/n, 0
	for position := range m.all() {
		if passed%stride == 0 {
			kept |= bit(position)
		}
		passed++
	}
	return kept
}

// oneIf counts a condition.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
