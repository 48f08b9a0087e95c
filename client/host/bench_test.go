package host

import (
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

// BenchmarkRuns keeps 16 runs of true under way, from the order to the end.
func BenchmarkRuns(b *testing.B) {
	n := newNode(b)
	var live []agent.Key
	for b.Loop() {
		if live = append(live, n.start("", command("true"))); len(live) == 16 {
			n.wantEnd(live[0], structs.ReasonExit, 0)
			n.Do(agent.Orders{Forget: live[:1]})
			live = live[1:]
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
}

// BenchmarkKeeperMemory measures what each live task adds to the keeper.
func BenchmarkKeeperMemory(b *testing.B) {
	n := newNode(b)
	n.output("true")
	resident := func() float64 {
		kib, err := strconv.ParseFloat(strings.TrimSuffix(status(n.layout().Keeper, "RssAnon"), " kB"), 64)
		must(b, err)
		return kib
	}
	idle := resident()
	for b.Loop() {
		n.pids(n.start("echo $$; exec sleep 600"))
	}
	b.ReportMetric(idle, "KiB/idle")
	b.ReportMetric((resident()-idle)/float64(b.N), "KiB/task")
}
