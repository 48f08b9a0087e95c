package planner_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
)

var (
	update = flag.Bool("update", false, "rewrite the scripts in testdata with what happens")
	seeds  = flag.Uint64("seeds", 2, "how many seeds the property of queues tries")
)

// TestScripts runs the stories in testdata. In each, a line is a comment or a command, and the
// indented lines below a command are what the planner did about it.
func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &script{cluster: newCluster(t, 1), jobs: map[string][]structs.JobID{}}
			s.began, s.observe = s.now, s.narrate
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, " ") {
					s.run(line)
				}
			}
			if got := s.transcript.String(); *update {
				err = os.WriteFile(path, []byte(got), 0o644)
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				t.Error(diff)
			}
			if err != nil || s.refused > 0 {
				t.Errorf("%v; the state refused %d placements", err, s.refused)
			}
		})
	}
}

type script struct {
	*cluster
	began      structs.Time
	jobs       map[string][]structs.JobID
	events     []event
	reserved   []string
	transcript strings.Builder
}

// event is one thing that happened to some allocations of the jobs of one name.
type event struct {
	what  string
	nodes []string
}

func (s *script) run(line string) {
	s.transcript.WriteString(line)
	verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	words := strings.Fields(rest)
	switch verb {
	case "", "#":
		return
	case "nodes": // COUNT GPUS [MODEL]
		s.addNodes(s.number(words[0]), 64, s.number(words[1]), append(words, "H100")[2])
	case "queues": // JSON
		op := &fsm.ApplyQueues{}
		s.check(json.Unmarshal([]byte(rest), &op.Queues))
		s.try(op)
	case "submit": // NAME [times=N] [user=NAME] [ATTRIBUTE=VALUE]...
		s.submitAs(words[0], words[1:])
	case "end": // NAME [COUNT]: so many of its allocations succeed
		s.finish(words[0], s.number(append(words, "1000")[1]))
	case "grace": // what was asked to stop does
		s.reap()
	case "wait": // DURATION
		var d structs.Duration
		s.check(d.Set(words[0]))
		s.pass(d)
	case "drain": // NODE
		s.do(&fsm.DrainNode{Node: s.state().LedgerNamed(words[0]).Node.ID})
	case "why": // NAME
		s.why(words[0])
	case "failover":
		s.failOver(1)
	default:
		s.Fatalf("unknown command: %s", line)
	}
	s.plan()
	s.report()
}

func (s *script) check(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	s.check(err)
	return n
}

func (s *script) try(op fsm.Op) fsm.Result {
	result := s.apply(op)
	if result.Err != nil {
		s.events = append(s.events, event{what: "refused: " + result.Err.Error()})
	}
	return result
}

func (s *script) submitAs(name string, settings []string) {
	user, times := "alice", 1
	spec, request := job{Name: name}, task{CPUs: cpu}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if !json.Valid([]byte(value)) {
			value = strconv.Quote(value)
		}
		switch attribute := fmt.Appendf(nil, "{%q:%s}", key, value); key {
		case "user":
			user = strings.Trim(value, `"`)
		case "times":
			times = s.number(value)
		default:
			s.check(json.Unmarshal(attribute, &spec))
			s.check(json.Unmarshal(attribute, &request))
		}
	}
	s.addUser(user)
	for range times {
		admitted, _ := s.admit(spec, request)
		s.jobs[name] = append(s.jobs[name], s.try(&fsm.SubmitJob{User: user, Spec: admitted}).Job)
	}
}

func (s *script) finish(name string, count int) {
	for _, id := range s.jobs[name] {
		for alloc := range s.state().Allocations(id) {
			if !alloc.State.Final() && count > 0 {
				s.endOne(alloc, structs.ReasonExit, 0)
				count--
			}
		}
	}
}

func (s *script) narrate(changes *fsm.Changes) {
	state := s.state()
	for _, alloc := range changes.Allocations {
		what := state.Job(alloc.Job).Spec.Name
		switch {
		case alloc.State == structs.AllocStarting && alloc.OnNotice:
			what += " starts, on notice, on"
		case alloc.State == structs.AllocStarting:
			what += " starts on"
		case alloc.State == structs.AllocStopping:
			what += " is stopped (" + alloc.Stop.String() + ") on"
		default:
			continue
		}
		i := slices.IndexFunc(s.events, func(e event) bool { return e.what == what })
		if i < 0 {
			i, s.events = len(s.events), append(s.events, event{what: what})
		}
		s.events[i].nodes = append(s.events[i].nodes, state.Ledger(alloc.Node).Node.Name)
	}
}

func (s *script) report() {
	var reserved []string
	for _, r := range s.scheduler.Reservations() {
		e := event{what: s.state().Job(r.Job).Spec.Name + " has a reservation, for an unknown time, on"}
		if r.At != 0 {
			e.what = fmt.Sprintf("%s has a reservation, for %v, on", s.state().Job(r.Job).Spec.Name, r.At.Sub(s.began))
		}
		for _, member := range r.Members {
			e.nodes = append(e.nodes, s.state().Ledger(member.Node).Node.Name)
		}
		if reserved = append(reserved, e.String()); !slices.Contains(s.reserved, e.String()) {
			s.events = append(s.events, e)
		}
	}
	for _, e := range s.events {
		fmt.Fprintln(&s.transcript, " ", e)
	}
	s.events, s.reserved = nil, reserved
}

func (e event) String() string {
	text := e.what
	slices.Sort(e.nodes)
	for _, node := range slices.Compact(slices.Clone(e.nodes)) {
		text += " " + node
		if n := len(slices.DeleteFunc(slices.Clone(e.nodes), func(other string) bool { return other != node })); n > 1 {
			text += fmt.Sprintf("×%d", n)
		}
	}
	return text
}
