package structs

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Range is the integers from First to Last, both included.
type Range struct{ First, Last int }

// Ranges is a set of integers, kept as sorted ranges that do not touch, so that
// a million instances cost as much as one. It is written "1,5-9". Its methods
// return new sets.
type Ranges []Range

// Span returns the n integers that start at first.
func Span(first, n int) Ranges {
	if n <= 0 {
		return nil
	}
	return Ranges{{first, first + n - 1}}
}

// ParseRanges reads a list such as "1,5-9", in any order.
func ParseRanges(text string) (Ranges, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var set Ranges
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
		last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
		if err1 != nil || err2 != nil || first > last {
			return nil, fmt.Errorf("%q is not a list of numbers such as 0-3,8", text)
		}
		set = append(set, Range{int(first), int(last)})
	}
	slices.SortFunc(set, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	return set.merged(), nil
}

// merged joins, in place, sorted ranges that overlap or touch.
func (s Ranges) merged() Ranges {
	out := s[:0]
	for _, r := range s {
		if n := len(out); n > 0 && r.First <= out[n-1].Last+1 {
			out[n-1].Last = max(out[n-1].Last, r.Last)
		} else {
			out = append(out, r)
		}
	}
	return out
}

// Len counts the integers in s.
func (s Ranges) Len() int {
	n := 0
	for _, r := range s {
		n += r.Last - r.First + 1
	}
	return n
}

// search finds the first range that ends at or after n.
func (s Ranges) search(n int) (position int, holds bool) {
	i, _ := slices.BinarySearchFunc(s, n, func(r Range, n int) int { return cmp.Compare(r.Last, n) })
	return i, i < len(s) && s[i].First <= n
}

// Contains reports whether n is in s.
func (s Ranges) Contains(n int) bool {
	_, holds := s.search(n)
	return holds
}

// With returns s with n in it.
func (s Ranges) With(n int) Ranges {
	i, holds := s.search(n)
	if holds {
		return s
	}
	return slices.Concat(s[:i], Ranges{{n, n}}, s[i:]).merged()
}

// Without returns s with n left out.
func (s Ranges) Without(n int) Ranges {
	i, holds := s.search(n)
	if !holds {
		return s
	}
	return slices.Concat(s[:i], Span(s[i].First, n-s[i].First), Span(n+1, s[i].Last-n), s[i+1:])
}

// All yields the integers in s, in order.
func (s Ranges) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range s {
			for n := r.First; n <= r.Last; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}

func (s Ranges) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		parts[i] = strconv.Itoa(r.First)
		if r.Last > r.First {
			parts[i] += "-" + strconv.Itoa(r.Last)
		}
	}
	return strings.Join(parts, ",")
}

// Set parses a list such as "1,5-9".
func (s *Ranges) Set(text string) (err error) {
	*s, err = ParseRanges(text)
	return err
}

// MarshalText implements [encoding.TextMarshaler].
func (s Ranges) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Ranges) UnmarshalText(text []byte) error { return s.Set(string(text)) }
