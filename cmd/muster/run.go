package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newRunCommand) }

func newRunCommand() *cobra.Command {
	var job jobFlags
	var local, detach, openCLCPU bool
	cmd := &cobra.Command{
		Use:   "run [flags] {FILE | -- COMMAND [ARG...]}",
		Short: "Run a job, show its output, and exit with its code",
		Long: `Submit a job file or a command, show its output, and exit with the job's code.

Ctrl-C detaches and leaves the job running. With --local it stops the job.
Resources are for each instance. Flags override a job file's attributes.`,
		Example: `  muster run --local -- python train.py
  muster run --gpus 2 --gpu-model H100 --time-limit 4h -- python train.py
  muster run --nodes 2 --gpus 8 --framework pytorch --upload . -- torchrun train.py
  muster run --grid lr=0.1,0.01 --grid seed=1,2,3 -- python train.py --lr '${lr}'
  muster run --detach --var rate=0.01 train.hcl`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case local && detach:
				return errors.New("--local cannot go with --detach, since its cluster ends with this command: `muster dev` starts one that lasts")
			case openCLCPU && !local:
				return errors.New("--opencl-cpu goes with --local: on a cluster it is a flag of `muster client`")
			}
			spec, err := job.spec(cmd, args)
			if err != nil {
				return err
			}
			if local && len(job.after) > 0 {
				return errors.New("--local has no other job to run after: `muster dev` starts a cluster that lasts")
			}
			if local {
				return runLocal(cmd, spec, job.upload, openCLCPU, narrate)
			}
			return withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
				if err := job.resolveAfter(cmd.Context(), client, spec); err != nil {
					return err
				}
				if err := sendUpload(cmd, client, job.upload, spec); err != nil {
					return err
				}
				return runOnCluster(cmd, client, spec, detach)
			})(cmd, args)
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if len(cmd.Flags().Args()) > 0 && errors.As(err, new(*pflag.NotExistError)) {
			err = fmt.Errorf("%w; a command and its own flags go after --", err)
		}
		return usageError(cmd, err)
	})
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&local, "local", false, "run on this machine, with no cluster")
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print the job's id and return")
	job.addTo(cmd)
	cmd.Flags().BoolVar(&openCLCPU, "opencl-cpu", false, "with --local, count OpenCL CPU devices as GPUs")
	return cmd
}

func runOnCluster(cmd *cobra.Command, client *sdk.Client, spec *structs.JobSpec, detach bool) error {
	ctx, console := cmd.Context(), newConsole(cmd)
	submitted, err := client.Submit(ctx, spec)
	if err != nil {
		if ctx.Err() != nil {
			console.Notify("the job may have been submitted: see `muster jobs`")
		}
		return err
	}
	if detach {
		printNotices(console, submitted)
		_, err := fmt.Fprintln(console.Stdout, submitted.ID)
		return err
	}
	console.Notify("submitted job %d (%s)", submitted.ID, spec.Name)
	printNotices(console, submitted)
	err = narrate(ctx, client, console, submitted.ID, spec)
	if err != nil && !errors.As(err, new(exitCode)) {
		console.Notify("detached from job %d, which goes on: `muster logs --follow %[1]d` follows it, and `muster stop %[1]d` stops it", submitted.ID)
	}
	return err
}

func printNotices(console *render.Console, submitted view.Submitted) {
	for _, notice := range submitted.Notices {
		console.Notify("%s", notice)
	}
}
