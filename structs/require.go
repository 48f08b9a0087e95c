package structs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// GPUModels lists the models that a task accepts. Users write a name or a list
// of names.
type GPUModels []string

// UnmarshalJSON reads a string or a list.
func (m *GPUModels) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	if json.Unmarshal(data, (*[]string)(m)) != nil {
		return errors.New("a GPU model is a name or a list of names")
	}
	return nil
}

// Match reports whether a GPU's model is accepted: whether it has the words of
// one of the names, in their order. H100 matches NVIDIA H100 80GB HBM3, and A10
// does not match A100. An empty list accepts any model.
func (m GPUModels) Match(model string) bool {
	return len(m) == 0 || slices.ContainsFunc(m, func(name string) bool {
		wanted := words(name)
		for _, word := range words(model) {
			if len(wanted) > 0 && strings.EqualFold(word, wanted[0]) {
				wanted = wanted[1:]
			}
		}
		return len(wanted) == 0
	})
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func (m GPUModels) validate() error {
	if len(m) > MaxRequirements {
		return fmt.Errorf("a task lists at most %d models", MaxRequirements)
	}
	for _, name := range m {
		if len(words(name)) == 0 {
			return fmt.Errorf("%q names no model", name)
		}
	}
	return nil
}

// Requirement is a test of one label or discovered attribute. Users write a
// value, or one after an operator: "r1", "!=r1", ">=2.0". The ordering operators
// compare dotted numbers part by part, so 12.0 is above 9.0.
type Requirement struct {
	Name     string
	operator string
	value    string
}

// ParseRequirement reads one entry of a task's require.
func ParseRequirement(name, text string) (Requirement, error) {
	r := Requirement{Name: name, operator: "=", value: strings.TrimSpace(text)}
	for _, operator := range []string{">=", "<=", "!=", "==", ">", "<", "="} {
		if value, found := strings.CutPrefix(r.value, operator); found {
			r.operator, r.value = operator, strings.TrimSpace(value)
			break
		}
	}
	switch {
	case CheckName(name) != nil:
		return r, CheckName(name)
	case r.value == "":
		return r, fmt.Errorf("%s has no value to compare with", name)
	case r.ordered() && version(r.value) == nil:
		return r, fmt.Errorf("%s: %s compares numbers such as 2 or 8.6, and %q is not one", name, r.operator, r.value)
	}
	return r, nil
}

func (r Requirement) ordered() bool { return strings.ContainsAny(r.operator, "<>") }

// Match tests a value, which is empty where a node has no such label or
// attribute.
func (r Requirement) Match(value string) bool {
	have, want := version(value), version(r.value)
	if have == nil || want == nil {
		return !r.ordered() && strings.EqualFold(value, r.value) != (r.operator == "!=")
	}
	switch order := slices.CompareFunc(have, want, cmp.Compare); {
	case order < 0:
		return r.operator[0] == '<' || r.operator == "!="
	case order > 0:
		return r.operator[0] == '>' || r.operator == "!="
	default:
		return strings.HasSuffix(r.operator, "=") && r.operator != "!="
	}
}

func (r Requirement) String() string { return r.Name + " " + r.operator + " " + r.value }

// version splits a dotted number, dropping zeros at its end so that 2.0 equals 2.
// It returns nil for any other text.
func version(text string) []uint64 {
	var parts []uint64
	for part := range strings.SplitSeq(text, ".") {
		n, err := strconv.ParseUint(part, 10, 64)
		if err != nil {
			return nil
		}
		parts = append(parts, n)
	}
	for len(parts) > 1 && parts[len(parts)-1] == 0 {
		parts = parts[:len(parts)-1]
	}
	return parts
}
