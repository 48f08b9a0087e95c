package host

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/structs"
)

// resume makes the first news: every run that the node remembers, as it is now.
func (r *runner) resume(ctx context.Context) error {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	r.boot = strings.TrimSpace(string(boot))
	if r.records, err = r.store.load(); err != nil {
		return err
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	for key, run := range r.records {
		// The last agent died between recording this start and making it. With no
		// record, the next one starts it.
		if !run.sent && run.End == nil {
			r.forget(key)
			_ = r.node.Folders.Release(key) // at once, before it is made again
		}
	}
	r.forAgent.Runs = nil
	for _, run := range r.records {
		if run.End != nil && run.Boot != r.boot {
			run.End.Uptime = 0
		}
		r.forAgent.Runs = append(r.forAgent.Runs, run.Run)
	}
	r.commit(nil)
	poke(r.wake)
	return nil
}

// connect reaches the keeper, or starts one, and squares the records with its.
func (r *runner) connect(ctx context.Context) error {
	conn, err := keeper.Connect(ctx, keeper.Config{Folder: r.path("keeper"), Ephemeral: r.config.Ephemeral, Unfinished: r.unfinished()})
	if err != nil {
		return err
	}
	r.keeper = conn
	kept := map[agent.Key]bool{}
	for _, run := range conn.Runs {
		kept[run.Key] = true
		if r.records[run.Key] == nil && run.End == nil { // the store was lost, and the task must not be
			r.records[run.Key] = &record{Boot: r.boot, Lineage: conn.Lineage}
		}
	}
	r.hear(&keeper.Report{Runs: conn.Runs})
	for key, run := range r.records {
		switch {
		case kept[key] || run.End != nil:
		case run.Boot != r.boot:
			r.end(run, keeper.EndNow(structs.ReasonNodeLost, "its machine rebooted"))
		case run.Lineage != conn.Lineage || run.Started != 0:
			r.end(run, keeper.EndNow(structs.ReasonNodeLost, "its node's keeper died, so what was left of it was killed"))
		default:
			run.sent = false
		}
	}
	conn.Runs = nil
	go r.listen(conn)
	return nil
}

func (r *runner) listen(conn *keeper.Conn) {
	for {
		report, err := conn.Receive()
		if err != nil {
			r.post(func() error { return r.reconnect(err) })
			return
		}
		r.post(func() error {
			r.hear(report)
			return nil
		})
	}
}

func (r *runner) reconnect(cause error) error {
	if r.ctx.Err() != nil {
		return nil
	}
	r.config.Logger.Warn("the keeper has gone, so its tasks are lost; starting another", "cause", cause, "log", r.path("keeper/log"))
	_ = r.keeper.Close(r.unfinished()) // Connect clears up too, and says what it cannot
	if err := r.connect(r.ctx); err != nil {
		return fmt.Errorf("replacing the keeper: %w", err)
	}
	for _, run := range r.records {
		if !run.sent && run.End == nil {
			r.end(run, keeper.EndNow(structs.ReasonNodeLost, "its node's keeper ended before it could start"))
		}
	}
	r.keeper.Send(&keeper.Orders{Lease: r.lease})
	return nil
}

func (r *runner) hear(report *keeper.Report) {
	for _, now := range report.Runs {
		switch run := r.records[now.Key]; {
		case run == nil:
			r.forgotten = append(r.forgotten, now.Key)
		case run.End == nil:
			r.update(run, now)
		}
	}
	if len(report.Samples) == 0 {
		return
	}
	gpus := r.gpus.Sample()
	for _, sample := range report.Samples {
		if run := r.records[sample.Key]; run != nil && run.End == nil {
			r.measureGPUs(run, gpus, sample.PIDs)
			run.GPU.addTo(&sample.Usage)
			sample.GPUBusy, sample.GPUWatched, sample.Traffic = run.GPU.Busy, run.GPU.Watched, r.trafficOf(run.Key).Load()
			r.forAgent.Samples = append(r.forAgent.Samples, sample.Sample)
		}
	}
}
