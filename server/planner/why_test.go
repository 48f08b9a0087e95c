package planner_test

import (
	"fmt"
	"testing"

	"github.com/muster/muster/server/planner"
	"github.com/muster/muster/structs"
)

func patiently() bool { return false }

// why tells the diagnosis and the forecast of the last job of a name.
func (s *script) why(name string) {
	state, outlook := s.state(), s.planner.Outlook()
	id := s.jobs[name][len(s.jobs[name])-1]
	say := func(format string, args ...any) {
		s.events = append(s.events, event{what: fmt.Sprintf(format, args...)})
	}
	d := outlook.Diagnose(state, state.Job(id), s.now)
	say("%s: %s", d.Cause, d.Text)
	for _, other := range d.InTheWay {
		say("in the way: %s", state.Job(other).Spec.Name)
	}
	if d.Largest != nil {
		say("would start now: %d × %v GPUs", d.Largest.Count, d.Largest.GPUs)
	}
	if at, _ := planner.NewForecast(state, outlook, id, s.now, patiently).Start(); at != 0 {
		say("foreseen to start at %v", at.Sub(s.began))
	}
}

// backlogged fills some nodes of 8 GPUs, and queues jobs behind them.
func backlogged(t failer, nodes, waiting int) (c *cluster, first, last structs.JobID) {
	c = newCluster(t, 1)
	c.addNodes(nodes, 64, 8, "H100")
	request := task{CPUs: cpu, GPUs: 2 * structs.WholeGPU}
	for i := range nodes*4 + waiting {
		if last = c.submit(job{TimeLimit: structs.Hour + structs.Duration(i%997)*structs.Minute}, request); i == nodes*4 {
			first = last
		}
	}
	c.plan()
	return c, first, last
}

func TestAForecastSaysWhenItCannotSeeFarEnough(t *testing.T) {
	c, first, last := backlogged(t, 1, 50)
	foresee := func(id structs.JobID, giveUp func() bool) (structs.Time, bool) {
		return planner.NewForecast(c.state(), c.planner.Outlook(), id, c.now, giveUp).Start()
	}
	if at, complete := foresee(first, patiently); at != c.now.Add(structs.Hour+structs.Minute+30*structs.Second) || !complete {
		t.Errorf("the first starts after %v", at.Sub(c.now))
	}
	steps := 0
	if at, complete := foresee(last, func() bool { steps++; return steps > 5 }); at != 0 || complete {
		t.Errorf("it gave up, and yet says %v, %v", at, complete)
	}
}

func BenchmarkWhy(b *testing.B) {
	c, first, last := backlogged(b, 10_000, 100_000)
	state, outlook := c.state(), c.planner.Outlook()
	b.Run("explain", func(b *testing.B) {
		for b.Loop() {
			outlook.Explain(state, state.Job(last), c.now)
		}
	})
	b.Run("diagnose", func(b *testing.B) {
		for b.Loop() {
			outlook.Diagnose(state, state.Job(last), c.now)
		}
	})
	for name, id := range map[string]structs.JobID{"first": first, "last": last} {
		b.Run("forecast "+name, func(b *testing.B) {
			for b.Loop() {
				planner.NewForecast(state, outlook, id, c.now, patiently).Start()
			}
		})
	}
}
