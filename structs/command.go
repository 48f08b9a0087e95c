package structs

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Command is what a task runs. Users write a list, which runs as it is, or a
// string, which runs in sh -c.
type Command struct {
	Args  []string
	Shell string
}

// Argv returns the arguments of the process to start.
func (c Command) Argv() []string {
	if c.Shell != "" {
		return []string{"/bin/sh", "-c", c.Shell}
	}
	return c.Args
}

// MarshalJSON writes a list or a string.
func (c Command) MarshalJSON() ([]byte, error) {
	if c.Shell != "" {
		return json.Marshal(c.Shell)
	}
	return json.Marshal(c.Args)
}

// UnmarshalJSON reads a list or a string.
func (c *Command) UnmarshalJSON(data []byte) error {
	*c = Command{}
	var into any = &c.Args
	if data[0] == '"' {
		into = &c.Shell
	}
	if json.Unmarshal(data, into) != nil {
		return errors.New("a command is a string or a list of strings")
	}
	return nil
}

func (c Command) validate() error {
	switch {
	case c.Shell != "" && len(c.Args) > 0:
		return errors.New("it is either a list or a string, not both")
	case strings.TrimSpace(c.Shell) == "" && (len(c.Args) == 0 || c.Args[0] == ""):
		return errors.New("a task needs a command to run")
	case slices.ContainsFunc(c.Argv(), func(arg string) bool { return strings.ContainsRune(arg, 0) }):
		return errors.New("it has a NUL byte")
	}
	return nil
}

// label names a job after its program.
func (c Command) label() string {
	words := c.Args
	if c.Shell != "" {
		words = strings.Fields(c.Shell)
	}
	if len(words) > 0 {
		if name := path.Base(words[0]); CheckName(name) == nil && strings.Trim(name, "0123456789") != "" {
			return name
		}
	}
	return "job"
}

// Signal asks a task to finish. It is a name without "SIG".
type Signal string

// DefaultSignal is the one that programs expect.
const DefaultSignal Signal = "TERM"

var signals = []string{"HUP", "INT", "QUIT", "ABRT", "KILL", "USR1", "USR2", "ALRM", "TERM", "XCPU"}

// UnmarshalText takes a name in any case, with or without "SIG".
func (s *Signal) UnmarshalText(text []byte) error {
	*s = Signal(strings.TrimPrefix(strings.ToUpper(string(text)), "SIG"))
	return s.validate()
}

func (s Signal) validate() error {
	if !slices.Contains(signals, string(s)) {
		return fmt.Errorf("%q is not one of %s", s, strings.Join(signals, ", "))
	}
	return nil
}
