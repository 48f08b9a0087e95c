package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/server/api/sdk"
)

func init() { register(groupAccess, newLoginCommand) }

func newLoginCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "login",
		Short:   "Log in to a cluster with a token, from stdin or a prompt",
		Example: "  muster login < alice.token",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // which must not be echoed: it may be the token
				return errors.New("a token never goes on the command line, where others can see it: use `muster login < FILE`, or the prompt")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := sdk.DefaultPath()
			if err != nil {
				return err
			}
			token, err := readLoginToken(cmd)
			if err != nil {
				return err
			}
			config, user, err := sdk.Login(cmd.Context(), string(token))
			if err != nil {
				return err
			}
			if err := config.Save(path); err != nil {
				return fmt.Errorf("cannot save the login: %w; set %s to a file that you can write", err, sdk.ConfigVariable)
			}
			notify(cmd, "logged in to %s as %s; saved in %s", config.Servers[0], user.Name, path)
			return nil
		},
	}
}

// maxTokenInput is far more than a token, and keeps a wrong file from being read
// whole.
const maxTokenInput = 64 << 10

func readLoginToken(cmd *cobra.Command) ([]byte, error) {
	terminal := int(os.Stdin.Fd())
	if !term.IsTerminal(terminal) {
		return interruptible(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, maxTokenInput)) })
	}
	// After Ctrl-C, the read that turned the echo off is not there to turn it on.
	state, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	defer term.Restore(terminal, state) //nolint:errcheck // nothing more could be done
	fmt.Fprint(cmd.ErrOrStderr(), "Login token (not shown): ")
	defer fmt.Fprintln(cmd.ErrOrStderr())
	return interruptible(cmd.Context(), func() ([]byte, error) { return term.ReadPassword(terminal) })
}
