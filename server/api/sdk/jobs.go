package sdk

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Submit submits a job. Once it returns, a quorum has stored the job.
func (c *Client) Submit(ctx context.Context, spec *structs.JobSpec) (view.Submitted, error) {
	return call[view.Submitted](ctx, c, request{method: http.MethodPost, path: "/v1/jobs", body: spec})
}

// SubmitIfFits is Submit, but it refuses a job that none of today's nodes could
// ever hold.
func (c *Client) SubmitIfFits(ctx context.Context, spec *structs.JobSpec) (view.Submitted, error) {
	query := url.Values{"must_fit": {"true"}}
	return call[view.Submitted](ctx, c, request{method: http.MethodPost, path: "/v1/jobs", query: query, body: spec})
}

// JobFilter narrows a list of jobs. The zero value leaves nothing out.
type JobFilter struct {
	States []structs.JobState // any of these
	User   string
	Name   string
	// PageSize is how many to fetch at a time. It does not end the list.
	PageSize int
}

// Jobs yields the jobs that the caller may see, newest first.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) iter.Seq2[view.Job, error] {
	query := url.Values{}
	set(query, "state", joinStates(filter.States))
	set(query, "user", filter.User)
	set(query, "name", filter.Name)
	set(query, "limit", filter.PageSize)
	return list[view.Job](ctx, c, request{method: http.MethodGet, path: "/v1/jobs", query: query})
}

func joinStates[S fmt.Stringer](states []S) string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = state.String()
	}
	return strings.Join(names, ",")
}

// set adds a parameter, unless its value is zero.
func set[T comparable](query url.Values, name string, value T) {
	var zero T
	if value != zero {
		query.Set(name, fmt.Sprint(value))
	}
}

// Ref spells a job's id as the methods of a [Client] take it.
func Ref(id structs.JobID) string { return strconv.FormatUint(uint64(id), 10) }

// Job returns a job, with its spec and the reason that it waits.
func (c *Client) Job(ctx context.Context, job string) (view.Job, error) {
	return call[view.Job](ctx, c, request{method: http.MethodGet, path: "/v1/jobs/{}", name: job})
}

// Wait returns a job once it is final.
func (c *Client) Wait(ctx context.Context, job string) (view.Job, error) {
	// The first call turns a name into an id, which a newer job cannot take over.
	found, err := c.Job(ctx, job)
	r := request{method: http.MethodGet, path: "/v1/jobs/{}", name: Ref(found.ID), query: url.Values{"wait": {"true"}}, slow: true}
	for err == nil && !found.State.Final() {
		err = c.send(ctx, &r, c.newBackoff(streamPatience), func(response *http.Response) error {
			found = view.Job{}
			return decode(response, &found)
		})
	}
	return found, err
}

// Stop cancels a job. Its processes may still be ending when Stop returns.
func (c *Client) Stop(ctx context.Context, job string) (view.Job, error) {
	return call[view.Job](ctx, c, request{method: http.MethodDelete, path: "/v1/jobs/{}", name: job})
}

// Update changes a job that has not ended, and its running instances too.
func (c *Client) Update(ctx context.Context, job string, update view.JobUpdate) (view.Job, error) {
	return call[view.Job](ctx, c, request{method: http.MethodPatch, path: "/v1/jobs/{}", name: job, body: update})
}

// Retry submits a new job of the instances that did not succeed in one that has ended.
func (c *Client) Retry(ctx context.Context, job string, retry view.Retry) (view.Submitted, error) {
	return call[view.Submitted](ctx, c, request{method: http.MethodPost, path: "/v1/jobs/{}/retry", name: job, body: retry})
}

// Instances picks some of a job's instances. The zero value leaves none out.
type Instances struct {
	Task  string
	Index *int
}

func (i Instances) query() url.Values {
	query := url.Values{}
	set(query, "task", i.Task)
	if i.Index != nil {
		query.Set("index", strconv.Itoa(*i.Index))
	}
	return query
}

// AllocationFilter narrows a list of allocations. The zero value leaves nothing out.
type AllocationFilter struct {
	Instances
	States   []structs.AllocState // any of these
	PageSize int
}

// Allocations yields every attempt of every instance of a job.
func (c *Client) Allocations(ctx context.Context, job string) iter.Seq2[view.Allocation, error] {
	return c.AllocationsWhere(ctx, job, AllocationFilter{})
}

// AllocationsWhere is Allocations, for those that pass a filter.
func (c *Client) AllocationsWhere(ctx context.Context, job string, filter AllocationFilter) iter.Seq2[view.Allocation, error] {
	query := filter.query()
	set(query, "state", joinStates(filter.States))
	set(query, "limit", filter.PageSize)
	return list[view.Allocation](ctx, c, request{method: http.MethodGet, path: "/v1/jobs/{}/allocations", name: job, query: query})
}
