package structs

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRangesAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Ranges
		twin := map[int]bool{}
		for _, n := range rapid.SliceOf(rapid.IntRange(-12, 12)).Draw(t, "changes") {
			before, text := set, set.String()
			if n >= 0 {
				set, twin[n] = set.With(n), true
			} else {
				set = set.Without(-n)
				delete(twin, -n)
			}
			parsed, err := ParseRanges(set.String())
			if want := slices.Sorted(maps.Keys(twin)); !slices.Equal(slices.Collect(set.All()), want) || set.Len() != len(want) {
				t.Fatalf("got %v, want %v", set, want)
			} else if err != nil || !slices.Equal(parsed, set) || before.String() != text {
				t.Fatalf("%v parses as %v (%v), or %s changed to %v", set, parsed, err, text, before)
			}
		}
	})
}

func TestCPUSetsAgreeWithLists(t *testing.T) {
	list := rapid.SliceOf(rapid.IntRange(0, 200))
	rapid.Check(t, func(t *rapid.T) {
		first, second := list.Draw(t, "first"), list.Draw(t, "second")
		a, b := NewCPUSet(first...), NewCPUSet(second...)
		only := slices.DeleteFunc(slices.Clone(first), func(cpu int) bool { return slices.Contains(second, cpu) })
		both := slices.DeleteFunc(slices.Clone(first), func(cpu int) bool { return !slices.Contains(second, cpu) })
		if a.Union(b) != NewCPUSet(slices.Concat(first, second)...) || a.Minus(b) != NewCPUSet(only...) ||
			a.Intersect(b) != NewCPUSet(both...) || b.Covers(a) != (len(only) == 0) ||
			a.Common(b) != len(slices.Compact(slices.Sorted(slices.Values(both)))) {
			t.Fatalf("%v and %v", a, b)
		}
	})
}
