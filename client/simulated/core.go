// Package simulated is a machine that starts no process: true and false end at
// once, sleep N succeeds after N seconds, and anything else runs until it is stopped.
package simulated

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

// Core is a simulated machine with no clock of its own. The zero value runs nothing.
type Core struct {
	// Boot is the wall-clock time at which Uptime was zero.
	Boot structs.Time

	runs        []*run // oldest first
	byKey       map[agent.Key]*run
	news        []agent.Run
	lease       structs.Uptime // zero while frozen, or before the first
	frozenSince structs.Uptime
	nextEnd     structs.Uptime // no run ends before this; zero if none will
}

type run struct {
	agent.Run
	lasts    structs.Duration
	exitCode int
}

const forever = structs.Duration(-1)

// script says how a command behaves.
func script(command structs.Command) (lasts structs.Duration, exitCode int) {
	words := command.Args
	if command.Shell != "" {
		words = strings.Fields(command.Shell)
	}
	switch program := path.Base(words[0]); {
	case program == "true":
		return 0, 0
	case program == "false":
		return 0, 1
	case program == "sleep" && len(words) == 2:
		if seconds, err := strconv.ParseFloat(words[1], 64); err == nil && seconds >= 0 && seconds < 1e9 {
			return structs.Duration(seconds * float64(structs.Second)), 0
		}
	}
	return forever, 0
}

// The exit codes of a process that a signal ended.
const (
	killed     = 128 + 9
	terminated = 128 + 15
)

// Do carries out orders.
func (c *Core) Do(now structs.Uptime, orders agent.Orders) {
	c.Advance(now)
	for _, stop := range orders.Kill {
		c.stop(now, stop, killed)
	}
	if orders.Freeze {
		c.freeze(now)
	}
	if orders.Lease > now {
		c.thaw(now, orders.Lease)
	}
	for _, stop := range orders.Stop {
		c.stop(now, stop, terminated)
	}
	for _, key := range orders.Forget {
		delete(c.byKey, key)
	}
	if len(orders.Forget) > 0 {
		c.runs = slices.DeleteFunc(c.runs, func(r *run) bool { return c.byKey[r.Key] == nil })
	}
	for i := range orders.Start {
		c.start(now, &orders.Start[i])
	}
	c.Advance(now)
}

// Advance lets time pass.
func (c *Core) Advance(now structs.Uptime) {
	if c.lease == 0 {
		return
	}
	if until := min(now, c.lease); c.nextEnd != 0 && c.nextEnd <= until {
		c.nextEnd = 0
		for _, r := range c.runs {
			if ends, will := r.ends(); will && ends <= until {
				c.end(r, ends, new(r.exitCode), structs.ReasonExit, "")
			} else {
				c.expect(r)
			}
		}
	}
	if now >= c.lease {
		c.freeze(c.lease)
	}
}

// WakeAt is when Advance next has something to do, or zero.
func (c *Core) WakeAt() structs.Uptime {
	if c.nextEnd == 0 || len(c.runs) == 0 {
		return c.lease
	}
	return min(c.nextEnd, c.lease)
}

// News takes what has happened since the last call.
func (c *Core) News() agent.News {
	news := agent.News{Runs: c.news}
	c.news = nil
	return news
}

// Runs returns every run that the machine remembers, as a new agent's first news.
func (c *Core) Runs() []agent.Run {
	runs := make([]agent.Run, len(c.runs))
	for i, r := range c.runs {
		runs[i] = r.Run
	}
	return runs
}

// Reboot loses every live run, and the lease.
func (c *Core) Reboot(now structs.Uptime) {
	c.Advance(now)
	c.lease = 0
	for _, r := range c.runs {
		if r.End == nil {
			c.end(r, now, nil, structs.ReasonNodeLost, "its node rebooted")
		}
	}
}

func (r *run) ends() (at structs.Uptime, will bool) {
	return r.Began.Add(r.FrozenFor + r.lasts), r.End == nil && r.lasts != forever
}

func (c *Core) expect(r *run) {
	if ends, will := r.ends(); will && (c.nextEnd == 0 || ends < c.nextEnd) {
		c.nextEnd = ends
	}
}

func (c *Core) start(now structs.Uptime, launch *agent.Launch) {
	r := &run{Run: agent.Run{Key: launch.Key(), Grant: launch.Grant}}
	if c.byKey == nil {
		c.byKey = map[agent.Key]*run{}
	}
	c.runs, c.byKey[r.Key] = append(c.runs, r), r
	if c.lease == 0 {
		c.end(r, now, nil, structs.ReasonNodeLost, "its node's lease ended before it started")
		return
	}
	r.Started, r.Began = c.Boot.Add(structs.Duration(now)), now
	r.lasts, r.exitCode = script(launch.TaskSpec().Command)
	c.expect(r)
	c.news = append(c.news, r.Run)
}

func (c *Core) stop(now structs.Uptime, stop agent.Stop, exitCode int) {
	if r := c.byKey[stop.Key]; r != nil && r.End == nil {
		c.end(r, now, &exitCode, stop.Reason, stop.Message)
	}
}

func (c *Core) end(r *run, at structs.Uptime, exitCode *int, reason structs.Reason, message string) {
	r.End = &agent.End{At: c.Boot.Add(structs.Duration(at)), Uptime: at, ExitCode: exitCode, Reason: reason, Message: message}
	c.news = append(c.news, r.Run)
}

func (c *Core) freeze(now structs.Uptime) {
	if c.lease == 0 {
		return
	}
	c.lease, c.frozenSince = 0, now
	for _, r := range c.runs {
		if r.End == nil {
			r.Frozen = true
			c.news = append(c.news, r.Run)
		}
	}
}

func (c *Core) thaw(now, until structs.Uptime) {
	frozen := c.lease == 0
	if c.lease = until; !frozen {
		return
	}
	for _, r := range c.runs {
		if r.End == nil {
			r.Frozen, r.Thawed = false, now
			r.FrozenFor += now.Sub(c.frozenSince)
			c.expect(r)
			c.news = append(c.news, r.Run)
		}
	}
}
