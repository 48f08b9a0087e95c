package planner

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/muster/muster/server/consensus"
	"github.com/muster/muster/server/scheduler"
	"github.com/muster/muster/structs"
)

// Config is what the loop needs of its server.
type Config struct {
	Feed    *consensus.Feed
	Term    *consensus.Term
	Workers int // by default, one for each processor
	Board   *Board
	Logger  *slog.Logger
}

// Run plans until ctx ends, as it must when the term does. A command can fail to
// commit only with its term, so nothing is ever proposed twice.
func Run(ctx context.Context, config Config) {
	watcher, state := config.Feed.Watch()
	s := scheduler.New(cmp.Or(config.Workers, runtime.GOMAXPROCS(0)), InParallel)
	p := New(state, s)
	defer func() { config.Logger.Debug("planning ends", "totals", s.Stats()) }()

	defer config.Board.posted.Store(nil)

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		now := structs.Now()
		commands, wakeAt := p.Step(now)
		for _, command := range commands {
			config.Term.Submit(command, nil)
		}
		config.Board.posted.Store(p.Outlook())
		if alarm.Stop(); wakeAt != 0 {
			alarm.Reset(wakeAt.Sub(now).Std())
		}
		select {
		case <-ctx.Done():
			return
		case <-alarm.C:
		case <-watcher.Ready():
		}
		if state, changes, gap := watcher.Next(); gap {
			p.Restart(state)
		} else {
			p.Observe(state, changes)
		}
	}
}

// InParallel is a [scheduler.Parallel] with a goroutine for each worker.
func InParallel(n int, work func(i int)) {
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { work(i) })
	}
	workers.Wait()
}
