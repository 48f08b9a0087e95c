package sdk

import (
	"context"
	"iter"
	"net/http"

	"github.com/muster/muster/structs/view"
)

// Cluster returns the state of the whole cluster. It answers during an election
// too, with no Leader.
func (c *Client) Cluster(ctx context.Context) (view.Cluster, error) {
	return call[view.Cluster](ctx, c, request{method: http.MethodGet, path: "/v1/cluster"})
}

// Check recounts every ledger on every server, and compares their states.
func (c *Client) Check(ctx context.Context) (view.Check, error) {
	return call[view.Check](ctx, c, request{method: http.MethodPost, path: "/v1/cluster/check", slow: true})
}

// Nodes yields every node.
func (c *Client) Nodes(ctx context.Context) iter.Seq2[view.Node, error] {
	return list[view.Node](ctx, c, request{method: http.MethodGet, path: "/v1/nodes"})
}

// Node returns a node, with those of its live allocations that the caller may see.
func (c *Client) Node(ctx context.Context, name string) (view.Node, error) {
	return call[view.Node](ctx, c, request{method: http.MethodGet, path: "/v1/nodes/{}", name: name})
}

// Drain closes a node, or one of its GPUs, to new work.
func (c *Client) Drain(ctx context.Context, node string, drain view.DrainRequest) (view.Node, error) {
	return call[view.Node](ctx, c, request{method: http.MethodPost, path: "/v1/nodes/{}/drain", name: node, body: drain})
}

// Resume undoes a drain, and puts faulty GPUs back to work.
func (c *Client) Resume(ctx context.Context, node string, resume view.ResumeRequest) (view.Node, error) {
	return call[view.Node](ctx, c, request{method: http.MethodPost, path: "/v1/nodes/{}/resume", name: node, body: resume})
}

// RemoveNode takes a node out of the cluster.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: "/v1/nodes/{}", name: name})
	return err
}
