package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/structs/jobspec"
)

func addVarFlag(cmd *cobra.Command, assignments *[]string) {
	cmd.Flags().StringArrayVar(assignments, "var", nil, "set a variable of the job file, as `name=value` (repeatable)")
}

// readJobFile reads the job file at path, or for "-" on stdin.
func readJobFile(cmd *cobra.Command, path string, assignments []string) (*jobspec.Job, error) {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--var %s: write it as name=value", assignment)
		}
		values[name] = value
	}
	return interruptible(cmd.Context(), func() (*jobspec.Job, error) {
		if path == "-" {
			return jobspec.Read("stdin", cmd.InOrStdin(), values)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return jobspec.Read(path, file, values)
	})
}
