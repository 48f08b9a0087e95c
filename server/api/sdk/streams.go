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

// Watch yields a job as it changes, until it is final. The first event has all
// its allocations, and later ones those that changed, even across a failover.
func (c *Client) Watch(ctx context.Context, job string) iter.Seq2[view.JobEvent, error] {
	return func(yield func(view.JobEvent, error) bool) {
		r := request{method: http.MethodGet, path: "/v1/jobs/{}/watch", name: job, slow: true}
		wait := c.newBackoff(streamPatience)
		seen := attempts{}
		err := c.send(ctx, &r, wait, func(response *http.Response) error {
			for lines := json.NewDecoder(response.Body); ; {
				var event view.JobEvent
				if err := lines.Decode(&event); err != nil {
					return fmt.Errorf("the watch broke off: %w", err)
				}
				wait.progressed()
				r.name = Ref(event.Job.ID)
				event.Allocations = slices.DeleteFunc(event.Allocations, seen.repeats)
				if !yield(event, nil) || event.Job.State.Final() {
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
type attempts map[attempt]structs.AllocState

type attempt struct {
	task          string
	index, number int
}

// repeats notes an allocation, and reports whether it was last seen in the same
// state.
func (a attempts) repeats(allocation view.Allocation) bool {
	key := attempt{allocation.Task, allocation.Index, allocation.Attempt}
	last, known := a[key]
	a[key] = allocation.State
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
