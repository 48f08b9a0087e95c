package launch

import (
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/ranks"
)

// superviseRanks puts muster itself in the place of a process, to run it once for each
// rank.
func superviseRanks(process *keeper.Process, each []variables) (err error) {
	program := &process.Program
	plan := ranks.Plan{Path: program.Path, Shell: process.Shell, Signal: process.Signal, Grace: process.Grace}
	for _, env := range each {
		plan.Ranks = append(plan.Ranks, env.list())
	}
	// This is the keeper's program, even if the task's account cannot reach its folder.
	program.Path, process.Shell = "/proc/self/exe", false
	program.Argv, err = plan.Command(program.Argv)
	return err
}
