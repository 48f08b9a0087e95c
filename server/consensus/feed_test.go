package consensus

import (
	"testing"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

func isReady(w *Watcher) bool {
	select {
	case <-w.Ready():
		return true
	default:
		return false
	}
}

func TestWatchersSeeEveryChangeOrAGap(t *testing.T) {
	huge := make([]structs.JobID, maxFeedRecords+1)
	for _, test := range []struct {
		name    string
		entries int
		jobs    []structs.JobID
		restore bool
		gap     bool
	}{
		{name: "one entry", entries: 1},
		{name: "a full ring", entries: maxFeedEntries},
		{name: "an overrun", entries: maxFeedEntries + 1, gap: true},
		{name: "one huge entry", entries: 1, jobs: huge},
		{name: "too many records", entries: 2, jobs: huge, gap: true},
		{name: "a restore", restore: true, gap: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			machine := fsm.New()
			feed := newFeed(machine.Snapshot())
			publish := func(jobs []structs.JobID) {
				_, changes := machine.Apply(feed.State().Index() + 1)
				changes.Jobs = jobs
				feed.publish(machine.Snapshot(), []*fsm.Changes{changes})
			}
			publish(nil)
			watcher, first := feed.Watch()
			if isReady(watcher) {
				t.Fatal("ready with nothing new")
			}
			woken := watcher.Ready()
			for range test.entries {
				publish(test.jobs)
			}
			if test.restore {
				feed.restart(machine.Snapshot())
			}
			<-woken

			state, changes, gap := watcher.Next()
			if state != feed.State() || gap != test.gap || !gap && len(changes) != test.entries || isReady(watcher) {
				t.Fatalf("got %d changes, gap %v, and still ready %v", len(changes), gap, isReady(watcher))
			}
			for i, c := range changes {
				if c.Index != first.Index()+uint64(i)+1 {
					t.Fatalf("change %d has index %d", i, c.Index)
				}
			}
			publish(nil)
			if _, changes, gap := watcher.Next(); gap || len(changes) != 1 {
				t.Errorf("afterwards: %d changes, gap %v", len(changes), gap)
			}
		})
	}
}
