package sdk

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Queues returns how each queue stands, each before its children.
func (c *Client) Queues(ctx context.Context) ([]view.Queue, error) {
	return call[[]view.Queue](ctx, c, request{method: http.MethodGet, path: "/v1/queues"})
}

// QueueTree returns the queues as they were last applied.
func (c *Client) QueueTree(ctx context.Context) (view.QueueTree, error) {
	return call[view.QueueTree](ctx, c, request{method: http.MethodGet, path: "/v1/queue-tree"})
}

// ApplyQueues replaces every queue, or none.
func (c *Client) ApplyQueues(ctx context.Context, queues []structs.QueueSpec) (view.QueuesApplied, error) {
	return call[view.QueuesApplied](ctx, c, request{method: http.MethodPut, path: "/v1/queue-tree", body: view.QueueTree{Queues: queues}})
}

// UsageFilter chooses usage. The zero value is one total for all time.
type UsageFilter struct {
	By           []string // of [view.UsageKeys]
	Since, Until string   // days in UTC, as 2006-01-02; both are included
}

// Usage returns GPU- and CPU-hours.
func (c *Client) Usage(ctx context.Context, filter UsageFilter) ([]view.UsageRow, error) {
	query := url.Values{}
	set(query, "by", strings.Join(filter.By, ","))
	set(query, "since", filter.Since)
	set(query, "until", filter.Until)
	return call[[]view.UsageRow](ctx, c, request{method: http.MethodGet, path: "/v1/usage", query: query})
}

// Why says what holds a job back, and when it should start.
func (c *Client) Why(ctx context.Context, job string) (view.Why, error) {
	return call[view.Why](ctx, c, request{method: http.MethodGet, path: "/v1/jobs/{}/why", name: job, slow: true})
}

// Plan says what would become of a job, and submits nothing.
func (c *Client) Plan(ctx context.Context, spec *structs.JobSpec) (view.Plan, error) {
	return call[view.Plan](ctx, c, request{method: http.MethodPost, path: "/v1/plan", body: spec, slow: true})
}
