package agent

import (
	"strings"
	"testing"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

// Each letter of a history is a second: c has CPU use, g GPU use, t traffic, f is spent
// frozen, and r ends in a restart of the agent. The timeout is three.
func TestIdleTimeout(t *testing.T) {
	wholeGPU := structs.Grant{Share: 1, GPUs: []structs.GPUShare{{ID: "GPU-a", Share: structs.WholeGPU}}}
	for _, test := range []struct {
		name, history, what string
		grant               structs.Grant
		unmeasured          bool
	}{
		{name: "CPUs", grant: firstCPU, history: "...c..t...", what: "its CPUs were idle"},
		{name: "a hang that spins", grant: wholeGPU, history: "gggccgcctccc", what: "its GPUs were idle"},
		{name: "GPUs that tell nothing", grant: wholeGPU, unmeasured: true, history: "ccccc...", what: "its CPUs were idle"},
		{name: "a share", grant: halfGPU, history: "ccccgggg...", what: "share of a GPU"},
		{name: "a pause", grant: firstCPU, history: "c.fffff..", what: "3s"},
		{name: "a restart", grant: firstCPU, history: "c..r...", what: "3s"},
	} {
		t.Run(test.name, func(t *testing.T) {
			run := Run{Key: key(1), Grant: test.grant, Started: 1}
			sample := Sample{Key: run.Key, At: structs.Uptime(structs.Hour)}
			s := beginIdle(t, run)
			for i, second := range test.history {
				if sample.At = sample.At.Add(structs.Second); !test.unmeasured {
					sample.GPUWatched += structs.Second
				}
				sample.Usage.CPUTime += structs.Millisecond
				switch run.Frozen = second == 'f'; second {
				case 'c':
					sample.Usage.CPUTime += structs.Second / 10
				case 'g':
					sample.GPUBusy += structs.Second / 10
				case 't':
					sample.Traffic++
				case 'f':
					run.FrozenFor += structs.Second
				case 'r':
					s = beginIdle(t, run)
				}
				orders, _ := s.hear(News{Runs: []Run{run}, Samples: []Sample{sample}})
				if last := i == len(test.history)-1; (len(orders.Stop) > 0) != last {
					t.Fatalf("after %q, the stops are %+v", test.history[:i+1], orders.Stop)
				} else if last && (orders.Stop[0].Reason != structs.ReasonIdle || !strings.Contains(orders.Stop[0].Message, test.what)) {
					t.Errorf("got %+v", orders.Stop[0])
				}
			}
		})
	}
}

func beginIdle(t *testing.T, run Run) *story {
	s := begin(t, run)
	s.Receive(s.now, &wire.Down{Update: &wire.Update{
		Number: 1, Full: true, Assigned: []wire.Assignment{{ID: 1, Grant: run.Grant, Started: true}},
		Jobs: []wire.Job{{Spec: &structs.JobSpec{Tasks: []structs.TaskSpec{{IdleTimeout: 3 * structs.Second}}}}},
	}})
	return s
}
