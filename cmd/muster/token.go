package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() {
	register(groupAccess, func() *cobra.Command {
		return newParentCommand("token", "Make a token with which a server or clients join",
			newParentCommand("join", "Make a token with which a server or clients join",
				newJoinTokenCommand("server", "Print a token with which one server can join"),
				newJoinTokenCommand("client", "Print a token with which any number of clients can join")))
	})
}

func newJoinTokenCommand(role, short string) *cobra.Command {
	request := view.JoinTokenRequest{Role: role, TTL: structs.Day}
	cmd := &cobra.Command{
		Use:     role,
		Short:   short,
		Example: fmt.Sprintf("  muster token join %s > %[1]s.token\n  muster %[1]s --join %[1]s.token    # on the new machine", role),
		Args:    arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			if request.TTL == 0 {
				return errors.New("--ttl must be above 0: a join token always expires")
			}
			token, err := client.JoinToken(cmd.Context(), request)
			if err != nil {
				return err
			}
			return printToken(cmd, token, fmt.Sprintf("`muster %s --join FILE` reads this token from a file; it expires %s", role, render.Moment(token.Expires)))
		}),
	}
	cmd.Flags().Var(flagOf(&request.TTL, "duration"), "ttl", "how long the token works")
	addJSONFlag(cmd)
	return cmd
}

// printToken puts nothing but the token on stdout, so that it can go to a file.
func printToken(cmd *cobra.Command, token view.Token, advice string) error {
	if err := printResult(cmd, token, func(w io.Writer) { fmt.Fprintln(w, render.Line(token.Token)) }); err != nil {
		return err
	}
	notify(cmd, "%s", advice)
	return nil
}
