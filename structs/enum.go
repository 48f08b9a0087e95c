package structs

import (
	"fmt"
	"slices"
	"strings"
)

// names spells the constants of a small enumeration, in order.
type names[E ~uint8] []string

func (n names[E]) of(value E) string {
	if int(value) >= len(n) {
		return fmt.Sprintf("unknown(%d)", value)
	}
	return n[value]
}

func (n names[E]) parse(text []byte, into *E) error {
	i := slices.Index(n, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.TrimPrefix(strings.Join(n, ", "), ", "))
	}
	*into = E(i)
	return nil
}
