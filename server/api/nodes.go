package api

import (
	"math"
	"net/http"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/server/query"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func listNodes(x *exchange) error {
	from, limit := structs.NodeID(x.parameters.number("from", math.MaxUint32)), x.parameters.limit()
	if x.parameters.err != nil {
		return x.parameters.err
	}
	nodes, next := x.Nodes(from, limit)
	return x.replyPage(nodes, "/v1/nodes", cursor(next))
}

func getNode(x *exchange) error {
	ledger, err := x.FindNode(x.r.PathValue("name"))
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, x.Node(ledger))
}

func drainNode(x *exchange, request *view.DrainRequest) error {
	return x.changeNode(request.GPU, func(node structs.NodeID, gpu structs.GPUID) fsm.Op {
		drain := structs.Drain{GPU: gpu}
		if request.Deadline != nil {
			drain.Deadline = structs.Now().Add(*request.Deadline)
		}
		return &fsm.DrainNode{Node: node, Drain: drain}
	})
}

func resumeNode(x *exchange, request *view.ResumeRequest) error {
	return x.changeNode(request.GPU, func(node structs.NodeID, gpu structs.GPUID) fsm.Op {
		return &fsm.ResumeNode{Node: node, GPU: gpu}
	})
}

// changeNode proposes an op on the request's node, or on one GPU of it.
func (x *exchange) changeNode(gpuName string, op func(structs.NodeID, structs.GPUID) fsm.Op) error {
	ledger, err := x.FindNode(x.r.PathValue("name"))
	if err != nil {
		return err
	}
	gpu, err := query.FindGPU(ledger.Node, gpuName)
	if err != nil && !x.repeated() {
		return err
	}
	if _, err := x.propose(op(ledger.Node.ID, gpu)); err != nil {
		return err
	}
	return getNode(x)
}

func removeNode(x *exchange) error {
	op := &fsm.RemoveNode{}
	if ledger, err := x.FindNode(x.r.PathValue("name")); err == nil {
		op.Node = ledger.Node.ID
	} else if !x.repeated() {
		return err
	}
	return x.remove(op)
}

func (x *exchange) remove(op fsm.Op) error {
	if _, err := x.propose(op); err != nil {
		return err
	}
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}
