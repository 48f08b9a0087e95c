package query

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster/muster/fsm"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func TestUsageAddsWhatRunsToWhatWasCleanedUp(t *testing.T) {
	w := newWorld(t)
	withGPU := func(cpu int, gpu structs.GPUID) structs.Grant {
		return structs.Grant{
			CPUs: structs.NewCPUSet(cpu), Memory: []structs.NUMAMemory{{Bytes: structs.GiB}}, GPUs: []structs.GPUShare{{ID: gpu, Share: structs.WholeGPU}},
		}
	}
	ended := w.place("alice", withGPU(0, "GPU-a"))
	w.place("bob", withGPU(1, "GPU-b"))

	// Alice's job ends after 4 hours and is forgotten. Bob's still runs after 30.
	outcome := structs.NewOutcome(structs.ReasonExit, new(0), "", structs.Time(4*structs.Hour))
	outcome.Usage = &structs.Usage{CPUTime: structs.Hour, GPUUtilization: 0.75}
	w.machine.Apply(2, fsm.Command{Time: outcome.At, Op: &fsm.Report{Node: 1, Statuses: []structs.AllocStatus{{ID: 1, Outcome: outcome}}}})
	w.apply(&fsm.DropJobs{Jobs: []structs.JobID{ended}})

	expect := func(user string, filter UsageFilter, want ...view.UsageRow) {
		t.Helper()
		reader := w.as(user)
		reader.Usage = func(structs.NodeID, structs.AllocID) (structs.Usage, bool) {
			return structs.Usage{CPUTime: 15 * structs.Hour, GPUUtilization: 0.1}, true
		}
		if diff := cmp.Diff(want, reader.Use(filter, structs.Time(30*structs.Hour)), cmpopts.EquateApprox(0, 0.001)); diff != "" {
			t.Errorf("as %s, %+v:\n%s", user, filter, diff)
		}
	}
	hours := func(row view.UsageRow, held, gpuUsed, cpuUsed float64) view.UsageRow {
		row.GPUHoursHeld, row.CPUHoursHeld, row.MemoryGiBHoursHeld, row.GPUHoursUsed, row.CPUHoursUsed = held, held, held, gpuUsed, cpuUsed
		return row
	}
	byUser, alice := UsageFilter{By: []string{"user"}, Until: 9}, hours(view.UsageRow{User: "alice"}, 4, 3, 1)
	expect("root", byUser, alice, hours(view.UsageRow{User: "bob"}, 30, 3, 15))
	expect("alice", byUser, hours(view.UsageRow{User: view.OtherUsers}, 30, 3, 15), alice)
	expect("alice", UsageFilter{By: []string{"queue"}}, hours(view.UsageRow{Queue: "default"}, 28, 5.4, 13))
	expect("alice", UsageFilter{By: []string{"day"}, Since: 1, Until: 9}, hours(view.UsageRow{Day: "1970-01-02"}, 6, 0.6, 3))
}
