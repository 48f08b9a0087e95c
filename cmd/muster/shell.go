package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupJobs, newShellCommand) }

// A shell's job only reads a FIFO, which the command that enters it holds open. So the
// job ends however that does, with no word from this process. If nobody enters it, the
// brief writer ends it.
const (
	shellFIFO = `f=$MUSTER_SCRATCH/.shell; mkfifo "$f" 2>/dev/null; `
	holdShell = shellFIFO + `(sleep 120; : >"$f") & exec cat "$f"`
	openShell = shellFIFO + `exec 9>"$f"; SHELL=$(command -v "$0" || command -v bash || echo /bin/sh); export SHELL; "$SHELL" 9>&-; exit $?`
)

func newShellCommand() *cobra.Command {
	var job jobFlags
	var local bool
	run := &cobra.Command{} // holds all of run's flags, of which a shell takes some
	job.addTo(run)
	cmd := &cobra.Command{
		Use:   "shell [flags]",
		Short: "Open a shell in a new job, which ends when you leave",
		Example: `  muster shell --gpus 1
  muster shell --gpus 2 --port 8888 --idle-timeout 1h`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, args []string) error {
			_ = run.ParseFlags([]string{"--"}) // what follows is a command
			spec, err := job.spec(run, []string{"/bin/sh", "-c", holdShell})
			if err != nil {
				return err
			}
			spec.Name, spec.Requeue = cmp.Or(job.job.Name, "shell"), new(false)
			attend := func(ctx context.Context, client *sdk.Client, console *render.Console, id structs.JobID, _ *structs.JobSpec) error {
				return attendShell(ctx, cmd, client, console, id)
			}
			if local {
				return runLocal(cmd, spec, "", false, attend)
			}
			return withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
				submitted, err := client.Submit(cmd.Context(), spec)
				if err != nil {
					return err
				}
				console := newConsole(cmd)
				printNotices(console, submitted)
				return attend(cmd.Context(), client, console, submitted.ID, spec)
			})(cmd, args)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&local, "local", false, "open it on this machine, with no cluster")
	for _, name := range []string{"name", "cpus", "memory", "gpus", "gpu-model", "queue", "priority", "time-limit", "idle-timeout", "port", "env", "workdir", "venv"} {
		cmd.Flags().AddFlag(run.Flags().Lookup(name))
	}
	cmd.Flags().Lookup("name").Usage = "the job's `name` (default: shell)"
	return cmd
}

// attendant stays with a job that has been submitted, and returns the error with which
// to exit.
type attendant func(context.Context, *sdk.Client, *render.Console, structs.JobID, *structs.JobSpec) error

// farewellPatience bounds the wait for a shell's job to end, once the shell has.
const farewellPatience = 10 * time.Second

func attendShell(ctx context.Context, cmd *cobra.Command, client *sdk.Client, console *render.Console, id structs.JobID) error {
	job, err := awaitShell(ctx, client, console, id)
	if err == nil && job.State.Final() {
		return conclude(console, &job)
	}
	running := err == nil
	if running {
		err = attach(ctx, cmd, client, sdk.Ref(id), sdk.Instance{}, []string{"/bin/sh", "-c", openShell, cmp.Or(os.Getenv("SHELL"), "bash")})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellPatience)
	defer cancel()
	if !running || errors.As(err, new(*view.Problem)) { // nobody has entered it
		if _, err := client.Stop(ctx, sdk.Ref(id)); err != nil {
			console.Notify("job %d could not be stopped, and will end by itself: %v", id, err)
		}
	} else if job, waitErr := client.Wait(ctx, sdk.Ref(id)); waitErr == nil && job.State != structs.JobSucceeded {
		return conclude(console, &job) // which says what took the shell away
	}
	return err
}

// awaitShell returns a job once it runs or has ended, and meanwhile says why it waits.
func awaitShell(ctx context.Context, client *sdk.Client, console *render.Console, id structs.JobID) (job view.Job, err error) {
	progress := startProgress(ctx, client, console)
	defer progress.stop()
	for event, err := range client.Watch(ctx, sdk.Ref(id)) {
		if err != nil {
			return view.Job{}, err
		}
		job = event.Job
		progress.note(job)
		for _, alloc := range event.Allocations {
			if alloc.State == structs.AllocRunning {
				console.Notify("job %d is on %s: %s; it ends when you leave the shell", id, alloc.Node, describePlace(&alloc))
				return job, nil
			}
		}
	}
	return job, nil
}
