package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/jobspec"
)

func init() { register(groupJobs, newValidateCommand) }

func newValidateCommand() *cobra.Command {
	var variables []string
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a job file or a queue file, with no cluster",
		Args:  arguments("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, source, err := readSource(cmd, args[0])
			if err != nil {
				return err
			}
			if jobspec.IsQueueFile(source) {
				if len(variables) > 0 {
					return fmt.Errorf("--var is for job files, and %s is a queue file", name)
				}
				return validateQueues(cmd, name, source)
			}
			spec, err := parseJobFile(name, source, variables)
			if err != nil {
				return err
			}
			if err := spec.Normalize(); err != nil {
				return err
			}
			return printResult(cmd, spec, func(w io.Writer) {
				fmt.Fprintf(w, "Job %s is valid.\n\n", render.Line(spec.Name))
				printTasks(w, &spec.JobSpec)
			})
		},
	}
	addVarFlag(cmd, &variables)
	addJSONFlag(cmd)
	return cmd
}

// printTasks shows what each task of a normalized spec asks for.
func printTasks(w io.Writer, spec *structs.JobSpec) {
	table := render.NewTable("TASK", "COUNT", "CPUS", "MEMORY", "GPUS", "COMMAND")
	for _, task := range spec.Tasks {
		gpus := render.Stated(task.GPUs)
		if len(task.GPUModels) > 0 {
			gpus += " " + strings.Join(task.GPUModels, "|")
		}
		table.Add(task.Name, *task.Count, render.Stated(task.CPUs), render.Size(int64(task.Memory)), gpus, render.Command(task.Command))
	}
	table.Print(w)
}
