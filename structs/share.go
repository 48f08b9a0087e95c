package structs

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MilliCPU counts thousandths of a logical CPU. Users write it as CPUs: 0.5.
type MilliCPU int64

// MilliGPU counts thousandths of a GPU. Users write it as GPUs: 0.25.
type MilliGPU int64

// One whole unit of each.
const (
	WholeCPU MilliCPU = 1000
	WholeGPU MilliGPU = 1000
)

// Whole reports whether c has no fraction. Such a request gets CPUs of its own.
func (c MilliCPU) Whole() bool { return c%WholeCPU == 0 }

func (c MilliCPU) String() string { return formatThousandths(c) }

// Set parses a number of CPUs.
func (c *MilliCPU) Set(text string) error { return parseThousandths(text, c) }

// MarshalJSON writes a number of CPUs.
func (c MilliCPU) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalJSON reads a number of CPUs.
func (c *MilliCPU) UnmarshalJSON(data []byte) error { return unmarshalThousandths(data, c) }

// Whole reports whether g has no fraction.
func (g MilliGPU) Whole() bool { return g%WholeGPU == 0 }

// Devices is the number of GPUs that a request for g touches.
func (g MilliGPU) Devices() int { return int((g + WholeGPU - 1) / WholeGPU) }

// Of returns the part of a GPU's memory that goes with the share g.
func (g MilliGPU) Of(memory Bytes) Bytes { return memory * Bytes(g) / Bytes(WholeGPU) }

func (g MilliGPU) String() string { return formatThousandths(g) }

// Set parses a number of GPUs.
func (g *MilliGPU) Set(text string) error { return parseThousandths(text, g) }

// MarshalJSON writes a number of GPUs.
func (g MilliGPU) MarshalJSON() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalJSON reads a number of GPUs.
func (g *MilliGPU) UnmarshalJSON(data []byte) error { return unmarshalThousandths(data, g) }

// maxUnits is far above any machine, and far below an overflow of sums.
const maxUnits = 1e9

func formatThousandths[T ~int64](n T) string {
	return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64)
}

func parseThousandths[T ~int64](text string, into *T) error {
	units, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(units >= 0 && units <= maxUnits) {
		return fmt.Errorf("%q is not an amount such as 2 or 0.5", text)
	}
	n := T(math.Round(units * 1000))
	if n == 0 && units > 0 {
		return fmt.Errorf("%s is less than the smallest share, 0.001", text)
	}
	*into = n
	return nil
}

func unmarshalThousandths[T ~int64](data []byte, into *T) error {
	if string(data) == "null" {
		return nil
	}
	return parseThousandths(strings.Trim(string(data), `"`), into)
}
