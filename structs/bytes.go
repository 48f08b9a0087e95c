package structs

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Bytes is an amount of memory. Users write it with a unit, and every unit is
// binary: 4G, 4 gb and 4GiB are the same.
type Bytes int64

// The units.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

const unitPrefixes = "KMGTP"

var bytesPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *(?:([KMGTP])I?B?|(B))?$`)

// Set parses an amount with a unit.
func (b *Bytes) Set(text string) error {
	match := bytesPattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if match == nil {
		return fmt.Errorf("%q is not an amount of memory such as 512MiB or 4G", text)
	}
	number, prefix := match[1], match[2]
	if prefix == "" && match[3] == "" {
		return fmt.Errorf("%s has no unit: write %[1]sMiB or %[1]sGiB", number)
	}
	amount, err := strconv.ParseFloat(number, 64)
	if prefix != "" {
		amount = math.Ldexp(amount, 10*(strings.Index(unitPrefixes, prefix)+1))
	}
	if err != nil || amount > float64(PiB) {
		return fmt.Errorf("%q is above the limit of %v", text, PiB)
	}
	*b = Bytes(math.Ceil(amount))
	return nil
}

// String is exact: it uses the largest unit that divides b.
func (b Bytes) String() string {
	unit := "B"
	for i := 0; i < len(unitPrefixes) && b != 0 && b%KiB == 0; i++ {
		b, unit = b/KiB, unitPrefixes[i:i+1]+"iB"
	}
	return strconv.FormatInt(int64(b), 10) + unit
}

// Rounded is for people: it has at most one decimal.
func (b Bytes) Rounded() string {
	amount, unit := float64(b), "B"
	for i := 0; i < len(unitPrefixes) && math.Abs(amount) >= 1024; i++ {
		amount, unit = amount/1024, unitPrefixes[i:i+1]+"iB"
	}
	return strconv.FormatFloat(math.Round(amount*10)/10, 'f', -1, 64) + unit
}

// MarshalJSON writes the exact amount as a string with its unit.
func (b Bytes) MarshalJSON() ([]byte, error) { return []byte(`"` + b.String() + `"`), nil }

// UnmarshalJSON reads an amount with a unit, and says so when a number has none.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return b.Set(strings.Trim(string(data), `"`))
}
