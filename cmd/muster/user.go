package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

func init() {
	register(groupAccess, func() *cobra.Command {
		return newParentCommand("user", "Add, list and remove users",
			newUserAddCommand(), newUserListCommand(), newUserRemoveCommand(), newUserTokenCommand())
	})
}

func newUserAddCommand() *cobra.Command {
	var user view.User
	cmd := &cobra.Command{
		Use:     "add NAME",
		Short:   "Add a user, and print their login token",
		Example: "  muster user add alice > alice.token\n  muster login < alice.token    # as alice",
		Args:    arguments("NAME"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			user.Name = args[0]
			token, err := client.AddUser(cmd.Context(), user)
			if err != nil {
				return err
			}
			return printToken(cmd, token, "added "+user.Name+", who gives this token to `muster login`")
		}),
	}
	cmd.Flags().BoolVar(&user.Admin, "admin", false, "let them manage nodes, users and everyone's jobs")
	cmd.Flags().StringVar(&user.Account, "unix", "", "the UNIX `account` that their tasks run as (default: NAME)")
	addJSONFlag(cmd)
	return cmd
}

func newUserListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the users",
		Args:  arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			users, err := client.Users(cmd.Context())
			if err != nil {
				return err
			}
			return printResult(cmd, users, func(w io.Writer) {
				table := render.NewTable("NAME", "UNIX ACCOUNT", "ROLE")
				for _, user := range users {
					role := "user"
					if user.Admin {
						role = "admin"
					}
					table.Add(user.Name, user.Account, role)
				}
				table.Print(w)
			})
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func newUserRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a user and their tokens",
		Args:  arguments("NAME"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			if err := client.RemoveUser(cmd.Context(), args[0]); err != nil {
				return err
			}
			notify(cmd, "removed %s, whose tokens no longer work", args[0])
			return nil
		}),
	}
}

func newUserTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Print another login token for a user",
		Args:  arguments("NAME"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			token, err := client.LoginToken(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printToken(cmd, token, args[0]+" gives this token to `muster login`")
		}),
	}
	addJSONFlag(cmd)
	return cmd
}
