package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/api/sdk"
)

// withClient makes the RunE of a command that calls the user's cluster.
func withClient(run func(cmd *cobra.Command, client *sdk.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		path, err := sdk.DefaultPath()
		if err != nil {
			return err
		}
		config, err := sdk.Load(path)
		if err != nil {
			return err
		}
		client, err := sdk.New(config)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		defer client.Close()
		defer rememberServers(path, config, client)
		return run(cmd, client, args)
	}
}

// rememberServers saves the servers that client has learned of, so that a login
// outlasts the servers that its token named.
func rememberServers(path string, loaded sdk.Config, client *sdk.Client) {
	known := client.Servers()
	if !slices.ContainsFunc(known, func(server string) bool { return !slices.Contains(loaded.Servers, server) }) {
		return
	}
	// The user may have logged in elsewhere while a long command ran.
	if config, err := sdk.Load(path); err == nil && config.CA == loaded.CA {
		config.Servers = known
		_ = config.Save(path) // a read-only config still works
	}
}
