package structs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
)

// MaxCPUs is the kernel's own limit on CPU numbers.
const MaxCPUs = 8192

// CPUSet is a set of logical CPU numbers, written as the kernel does: "0-3,8".
// It is immutable, and == compares two sets. Questions about a set allocate
// nothing.
type CPUSet struct {
	// One bit for each CPU, with no zero byte at the end.
	bits string
}

// NewCPUSet returns the set of the given CPUs, which are below [MaxCPUs].
func NewCPUSet(cpus ...int) CPUSet {
	mask := make([]byte, 0, 64)
	for _, cpu := range cpus {
		for len(mask) <= cpu/8 {
			mask = append(mask, 0)
		}
		mask[cpu/8] |= 1 << (cpu % 8)
	}
	return CPUSet{string(mask)}
}

// ParseCPUSet reads a list such as "0-3,8".
func ParseCPUSet(text string) (CPUSet, error) {
	ranges, err := ParseRanges(text)
	if err != nil {
		return CPUSet{}, err
	}
	var cpus []int
	for cpu := range ranges.All() {
		if cpu >= MaxCPUs {
			return CPUSet{}, fmt.Errorf("%q names a CPU above the highest possible, %d", text, MaxCPUs-1)
		}
		cpus = append(cpus, cpu)
	}
	return NewCPUSet(cpus...), nil
}

func (s CPUSet) byteAt(i int) byte {
	if i >= len(s.bits) {
		return 0
	}
	return s.bits[i]
}

// firstWord reads 64 CPUs at once.
func firstWord(mask string) uint64 { return binary.LittleEndian.Uint64([]byte(mask[:8])) }

// IsZero reports whether s is empty.
func (s CPUSet) IsZero() bool { return s.bits == "" }

// Len counts the CPUs in s.
func (s CPUSet) Len() int { return s.Common(s) }

// Common counts the CPUs that are in both s and other.
func (s CPUSet) Common(other CPUSet) int {
	n, a, b := 0, s.bits, other.bits
	for ; len(a) >= 8 && len(b) >= 8; a, b = a[8:], b[8:] {
		n += bits.OnesCount64(firstWord(a) & firstWord(b))
	}
	for i := range min(len(a), len(b)) {
		n += bits.OnesCount8(a[i] & b[i])
	}
	return n
}

// Contains reports whether cpu is in s.
func (s CPUSet) Contains(cpu int) bool { return cpu >= 0 && s.byteAt(cpu/8)&(1<<(cpu%8)) != 0 }

// Covers reports whether all of other is in s.
func (s CPUSet) Covers(other CPUSet) bool {
	a, b := s.bits, other.bits
	if len(a) < len(b) {
		return false
	}
	for ; len(b) >= 8; a, b = a[8:], b[8:] {
		if firstWord(b)&^firstWord(a) != 0 {
			return false
		}
	}
	for i := range len(b) {
		if b[i]&^a[i] != 0 {
			return false
		}
	}
	return true
}

// Union returns the CPUs that are in either set.
func (s CPUSet) Union(other CPUSet) CPUSet {
	return s.combine(other, func(a, b byte) byte { return a | b })
}

// Intersect returns the CPUs that are in both sets.
func (s CPUSet) Intersect(other CPUSet) CPUSet {
	return s.combine(other, func(a, b byte) byte { return a & b })
}

// Minus returns the CPUs of s that are not in other.
func (s CPUSet) Minus(other CPUSet) CPUSet {
	return s.combine(other, func(a, b byte) byte { return a &^ b })
}

func (s CPUSet) combine(other CPUSet, op func(a, b byte) byte) CPUSet {
	mask := make([]byte, 0, 64)
	for i := range max(len(s.bits), len(other.bits)) {
		mask = append(mask, op(s.byteAt(i), other.byteAt(i)))
	}
	if mask = bytes.TrimRight(mask, "\x00"); string(mask) == s.bits {
		return s
	}
	return CPUSet{string(mask)}
}

// All yields the CPUs in s, in order.
func (s CPUSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range len(s.bits) {
			for b := s.bits[i]; b != 0; b &= b - 1 {
				if !yield(i*8 + bits.TrailingZeros8(b)) {
					return
				}
			}
		}
	}
}

func (s CPUSet) String() string {
	var ranges Ranges
	for cpu := range s.All() {
		ranges = append(ranges, Range{cpu, cpu})
	}
	return ranges.merged().String()
}

// Set parses a list such as "0-3,8".
func (s *CPUSet) Set(text string) (err error) {
	*s, err = ParseCPUSet(text)
	return err
}

// MarshalText implements [encoding.TextMarshaler].
func (s CPUSet) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *CPUSet) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// MarshalBinary implements [encoding.BinaryMarshaler].
func (s CPUSet) MarshalBinary() ([]byte, error) { return []byte(s.bits), nil }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (s *CPUSet) UnmarshalBinary(mask []byte) error {
	if len(mask) > MaxCPUs/8 {
		return fmt.Errorf("a CPU mask of %d bytes names CPUs above the highest possible, %d", len(mask), MaxCPUs-1)
	}
	s.bits = string(bytes.TrimRight(mask, "\x00"))
	return nil
}
