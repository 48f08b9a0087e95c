package dispatch

import (
	"reflect"
	"strings"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Registered returns a node's id if the state already has it as it describes
// itself, and else zero. So a fleet that reconnects after a failover writes nothing.
func Registered(state *fsm.State, agent structs.AgentID, profile *structs.NodeProfile) structs.NodeID {
	ledger := state.LedgerNamed(profile.Name)
	if ledger == nil {
		return 0
	}
	if node := ledger.Node; node.Presence == structs.NodeUp && node.Agent == agent && reflect.DeepEqual(&node.NodeProfile, profile) {
		return node.ID
	}
	return 0
}

// maxMessageBytes keeps a node's words from swelling the state.
const maxMessageBytes = 1024

// Report returns the command that records a node's message, or nil if none of it is
// for Raft.
func Report(id structs.NodeID, up *wire.Up) fsm.Op {
	if len(up.Statuses)+len(up.Faults) == 0 {
		return nil
	}
	for _, status := range up.Statuses {
		if status.Outcome != nil {
			status.Outcome.Message = clip(status.Outcome.Message)
		}
	}
	for i := range up.Faults {
		up.Faults[i].Evidence = clip(up.Faults[i].Evidence)
	}
	return &fsm.Report{Node: id, Statuses: up.Statuses, Faults: up.Faults}
}

func clip(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageBytes], "") + "…"
}
