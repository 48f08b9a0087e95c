package structs

import (
	"fmt"
	"regexp"
	"strings"
)

// Ids count up from 1 in the order that Raft committed their records. Zero
// means none.
type (
	// JobID names a job.
	JobID uint64
	// AllocID names an allocation.
	AllocID uint64
	// NodeID names a node.
	NodeID uint32
)

// Epoch is a random number that tells one history of a cluster from another, in
// which the same ids mean other things.
type Epoch uint64

// AgentID is the random identity of one client data directory. It is the name
// in that client's certificate.
type AgentID string

// Instance is one copy of one task of a job.
type Instance struct {
	Job   JobID
	Task  int // position in the spec's Tasks
	Index int
}

// MaxNameLength keeps a name short enough for a table column and a file name.
const MaxNameLength = 128

var namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM_.@+=-]*$`)

// CheckName reports whether name can name a job, task, node or user. Such a
// name is safe in a path, a URL and a terminal.
func CheckName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("a name cannot be empty")
	case len(name) > MaxNameLength:
		return fmt.Errorf("a name has at most %d bytes, and this one has %d", MaxNameLength, len(name))
	case !namePattern.MatchString(name):
		return fmt.Errorf("%q is not a valid name: start with a letter, digit or _, and go on with those or . @ + = -", name)
	}
	return nil
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)

// VariableName spells a name as a part of an environment variable's: in capitals,
// with _ for whatever a shell would not take.
func VariableName(name string) string {
	return notInVariable.ReplaceAllString(strings.ToUpper(name), "_")
}
