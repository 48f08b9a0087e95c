package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/jobspec"
)

func addVarFlag(cmd *cobra.Command, assignments *[]string) {
	cmd.Flags().StringArrayVar(assignments, "var", nil, "set a variable of the job file, as `name=value` (repeatable)")
}

// readJobFile reads the job file at path, or for "-" on stdin.
func readJobFile(cmd *cobra.Command, path string, assignments []string) (*jobspec.Job, error) {
	name, source, err := readSource(cmd, path)
	if err != nil {
		return nil, err
	}
	return parseJobFile(name, source, assignments)
}

func parseJobFile(name string, source []byte, assignments []string) (*jobspec.Job, error) {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--var %s: write it as name=value", assignment)
		}
		values[name] = value
	}
	return jobspec.Read(name, bytes.NewReader(source), values)
}

// readSource reads a file, or for "-" stdin, to just past the limit on job and queue files.
func readSource(cmd *cobra.Command, path string) (name string, source []byte, err error) {
	if name = path; path == "-" {
		name = "stdin"
	}
	source, err = interruptible(cmd.Context(), func() ([]byte, error) {
		from := cmd.InOrStdin()
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return nil, err
			}
			defer file.Close()
			from = file
		}
		return io.ReadAll(io.LimitReader(from, structs.MaxSpecBytes+1))
	})
	return name, source, err
}
