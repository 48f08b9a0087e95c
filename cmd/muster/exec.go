package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/session"
)

func init() { register(groupJobs, newExecCommand) }

func newExecCommand() *cobra.Command {
	var in sdk.Instance
	cmd := &cobra.Command{
		Use:   "exec [flags] JOB -- COMMAND [ARG...]",
		Short: "Run a command inside a running job",
		Long: `Run a command with a task's CPUs, GPUs, account, environment and folder, and exit with its code.

At a terminal, the command gets one too. It ends when the task does, and is killed if you go away.`,
		Example: `  muster exec train -- nvidia-smi
  muster exec train --index 1 -- bash`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case cmd.ArgsLenAtDash() != 1 || len(args) < 2:
				return usageError(cmd, errors.New("give a job, then --, then a command, as in: muster exec 7 -- bash"))
			case slices.ContainsFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }):
				return errors.New("the command has bytes that are not UTF-8: put it in a script")
			}
			return nil
		},
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			return attach(cmd.Context(), cmd, client, args[0], in, args[1:])
		}),
	}
	addInstanceFlags(cmd, &in)
	return cmd
}

func addInstanceFlags(cmd *cobra.Command, in *sdk.Instance) {
	cmd.Flags().StringVar(&in.Task, "task", "", "the task's `name` (default: the first)")
	cmd.Flags().IntVar(&in.Index, "index", 0, "the instance with index `N`")
}

// attach runs a command in a job on this process's own streams, and returns the error
// with which to exit as it did.
func attach(ctx context.Context, cmd *cobra.Command, client *sdk.Client, job string, in sdk.Instance, argv []string) error {
	command := session.Command{Argv: argv}
	streams := session.Streams{Stdin: cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
	// A terminal would turn the newlines of redirected output into CRLF.
	if keyboard, screen := terminalOf(streams.Stdin), terminalOf(streams.Stdout); keyboard >= 0 && screen >= 0 {
		// Left alone, these would end the process with the terminal still raw.
		var release context.CancelFunc
		ctx, release = signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
		defer release()
		streams.Resizes = watchSize(ctx, screen)
		command.Terminal = &session.Terminal{Type: cmp.Or(os.Getenv("TERM"), "xterm"), Size: sizeOf(screen)}
		raw := &rawKeyboard{Reader: streams.Stdin, fd: keyboard}
		defer raw.restore()
		streams.Stdin = raw
	}
	code, err := client.Exec(ctx, job, in, command, streams)
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

// terminalOf returns a stream's descriptor if it is a terminal, and else -1.
func terminalOf(stream any) int {
	if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return int(file.Fd())
	}
	return -1
}
