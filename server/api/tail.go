package api

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
	"github.com/muster/muster/structs/wire"
)

// openLog reads a log from its node or, unless it is to be followed, failing that from
// the tail that the servers have kept.
func (x *exchange) openLog(ctx context.Context, alloc *structs.Allocation, request wire.LogRequest) (io.ReadCloser, error) {
	log, err := x.api.config.Nodes.OpenLog(ctx, alloc.Node, request)
	if err == nil || request.Follow {
		return log, err
	}
	tail := x.api.config.Uploads.Tail(ctx, x.State, alloc)
	if len(tail) == 0 {
		return nil, err
	}
	node := x.State.Ledger(alloc.Node).Node.Name
	notice := fmt.Sprintf("node %s cannot be reached, so this is from the last %v of the log, as the servers last had it", node, structs.Bytes(view.TailBytes))
	shown := view.LogTail{{Stream: view.LogNotice, Data: []byte(notice)}}
	shown = append(shown, partOf(tail, request)...)
	shown = append(shown, view.LogChunk{Stream: view.LogEnd, Next: max(tail[len(tail)-1].Next, request.Offset)})
	return io.NopCloser(bytes.NewReader(shown.Encode())), nil
}

// partOf is what a request asks for, with a notice wherever chunks are missing.
func partOf(tail view.LogTail, request wire.LogRequest) (part view.LogTail) {
	offset := request.Offset
	for _, chunk := range tail {
		if chunk.Next <= offset {
			continue
		}
		if start := chunk.Next - int64(view.LogHeaderBytes+len(chunk.Data)); start > offset {
			part = append(part, view.LogChunk{Stream: view.LogNotice, Next: start, Data: []byte("some output before this is only on the node")})
		}
		part, offset = append(part, chunk), chunk.Next
	}
	if request.Offset > 0 || request.Tail == 0 {
		return part
	}
	return lastLines(part, request.Tail)
}

func lastLines(tail view.LogTail, lines int) view.LogTail {
	for i, chunk := range slices.Backward(tail) {
		if chunk.Stream == view.LogNotice {
			continue
		}
		for at, b := range slices.Backward(chunk.Data) {
			// The newline that ends the log starts no line.
			if b != '\n' || i == len(tail)-1 && at == len(chunk.Data)-1 {
				continue
			}
			if lines--; lines == 0 {
				tail[i].Data = chunk.Data[at+1:]
				return tail[i:]
			}
		}
	}
	return tail
}
