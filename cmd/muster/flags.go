package main

import (
	"encoding"
	"flag"
	"reflect"
)

// typedFlag is a flag for one of the types in structs that parse and print
// themselves.
type typedFlag struct {
	flag.Value
	kind string
}

// flagOf adapts value for Flags().Var. Its kind is what the help shows after the
// flag's name: flagOf(&memory, "size").
func flagOf(value flag.Value, kind string) typedFlag { return typedFlag{value, kind} }

func (f typedFlag) Type() string { return f.kind }

// String is empty for a zero value, so that the help shows no default for it.
func (f typedFlag) String() string {
	if reflect.ValueOf(f.Value).Elem().IsZero() {
		return ""
	}
	return f.Value.String()
}

// textFlag adapts a type that reads itself from text, for Flags().Func.
func textFlag(value encoding.TextUnmarshaler) func(string) error {
	return func(text string) error { return value.UnmarshalText([]byte(text)) }
}
