package structs

import (
	"fmt"
	"maps"
	"slices"
)

// Grid maps variables to the values that a sweep tries. Its combinations are
// numbered with the names in sorted order, and the last changing fastest.
type Grid map[string][]string

// Size counts the combinations, up to one more than a job can have. An empty grid
// has one.
func (g Grid) Size() int {
	size := 1
	for _, values := range g {
		size = min(size*len(values), MaxInstances+1)
	}
	return size
}

// At returns the combination of one index.
func (g Grid) At(index int) map[string]string {
	combination := make(map[string]string, len(g))
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(g))) {
		values := g[name]
		combination[name], index = values[index%len(values)], index/len(values)
	}
	return combination
}

func (g Grid) validate() error {
	for name, values := range g {
		if len(values) == 0 {
			return fmt.Errorf("%s has no values", name)
		}
		for _, value := range values {
			if err := validateEnv(map[string]string{name: value}); err != nil {
				return err.Err
			}
		}
	}
	if g.Size() > MaxInstances {
		return fmt.Errorf("it has more combinations than the %d instances that a job can have", MaxInstances)
	}
	return nil
}
