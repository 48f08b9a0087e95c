package sdk

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// Watch yields a job as it changes, until it is final. It starts with all its
// allocations, and goes on with those that change, even across a failover.
func (c *Client) Watch(ctx context.Context, job string) iter.Seq2[view.JobEvent, error] {
	return c.watch(ctx, job, nil)
}

// WatchInstances is Watch, with the allocations of only some instances.
func (c *Client) WatchInstances(ctx context.Context, job string, instances Instances) iter.Seq2[view.JobEvent, error] {
	return c.watch(ctx, job, instances.query())
}

// WatchProgress is Watch with no allocations, so it costs the same for a job of any size.
func (c *Client) WatchProgress(ctx context.Context, job string) iter.Seq2[view.JobEvent, error] {
	return c.watch(ctx, job, url.Values{"allocations": {"false"}})
}

func (c *Client) watch(ctx context.Context, job string, query url.Values) iter.Seq2[view.JobEvent, error] {
	return func(yield func(view.JobEvent, error) bool) {
		r := request{method: http.MethodGet, path: "/v1/jobs/{}/watch", name: job, query: query, slow: true}
		wait := c.newBackoff(streamPatience)
		seen := attempts{live: map[attempt]structs.AllocState{}, ended: map[attempt]uint64{}}
		err := c.send(ctx, &r, wait, func(response *http.Response) error {
			for lines := json.NewDecoder(response.Body); ; {
				var event view.JobEvent
				if err := lines.Decode(&event); err != nil {
					return fmt.Errorf("the watch broke off: %w", err)
				}
				wait.progressed()
				r.name = Ref(event.Job.ID)
				event.Allocations = slices.DeleteFunc(event.Allocations, seen.repeats)
				if !yield(event, nil) || event.Job.State.Final() && !event.More {
					return nil
				}
			}
		})
		if err != nil {
			yield(view.JobEvent{}, err)
		}
	}
}

// attempts is the state in which each allocation was last seen.
type attempts struct {
	live map[attempt]structs.AllocState
	// ended has a bit for each of 64 indexes in a row, since there may be a million.
	ended map[attempt]uint64
}

type attempt struct {
	task          string
	index, number int
}

// repeats notes an allocation, and reports whether it was last seen in the same
// state.
func (a attempts) repeats(allocation view.Allocation) bool {
	key := attempt{allocation.Task, allocation.Index, allocation.Attempt}
	if allocation.State.Final() {
		row, bit := attempt{key.task, key.index / 64, key.number}, uint64(1)<<(key.index%64)
		known := a.ended[row]&bit != 0
		a.ended[row] |= bit
		delete(a.live, key)
		return known
	}
	last, known := a.live[key]
	a.live[key] = allocation.State
	return known && last == allocation.State
}

// LogOptions picks one allocation of a job, and a part of its output.
type LogOptions struct {
	Task    string // by default, the first
	Index   int
	Attempt int // by default, the latest

	Tail   int   // start this many lines from the end; 0 for all
	Offset int64 // start after the chunk whose Next this is
	Follow bool  // go on until the allocation has ended
}

// Logs yields one allocation's output. When a connection breaks, it goes on from
// the same byte. A chunk's Data is valid until the next is asked for, and the
// closing [view.LogEnd] is not yielded.
func (c *Client) Logs(ctx context.Context, job string, options LogOptions) iter.Seq2[view.LogChunk, error] {
	return func(yield func(view.LogChunk, error) bool) {
		r := request{method: http.MethodGet, path: "/v1/jobs/{}/logs", name: job, query: url.Values{}, accept: view.LogType, slow: true}
		set(r.query, "task", options.Task)
		set(r.query, "index", options.Index)
		set(r.query, "attempt", options.Attempt)
		options.setPart(r.query)
		wait := c.newBackoff(1)
		if options.Follow {
			wait = c.newBackoff(streamPatience)
		}
		rest := options
		err := c.send(ctx, &r, wait, func(response *http.Response) error {
			// The server names the very allocation, since "the latest" may change.
			if err := r.moveTo(response.Header.Get("Content-Location")); err != nil {
				return err
			}
			var chunk view.LogChunk
			for body := bufio.NewReader(response.Body); ; {
				if err := chunk.Read(body); err != nil {
					rest.setPart(r.query)
					return fmt.Errorf("the log broke off: %w", err)
				}
				if chunk.Stream == view.LogEnd || !yield(chunk, nil) {
					return nil
				}
				wait.progressed()
				if chunk.Next > 0 {
					rest.Offset, rest.Tail = chunk.Next, 0
				}
			}
		})
		if err != nil {
			yield(view.LogChunk{}, err)
		}
	}
}

func (o LogOptions) setPart(query url.Values) {
	set(query, "tail", o.Tail)
	set(query, "offset", o.Offset)
	set(query, "follow", o.Follow)
}
