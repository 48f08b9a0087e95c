package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/muster/muster/structs"
)

func init() { register(groupMachine, newVersionCommand) }

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show this program's version",
		Args:  arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{structs.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return printResult(cmd, build, func(w io.Writer) {
				fmt.Fprintf(w, "muster %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			})
		},
	}
	addJSONFlag(cmd)
	return cmd
}
