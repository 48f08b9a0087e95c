package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
)

// addJSONFlag gives a reading command its --json, which printResult obeys.
func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json") // a command without the flag prints text
	return wanted
}

// printResult writes a command's result to stdout: value under --json, or else
// what text writes.
func printResult(cmd *cobra.Command, value any, text func(w io.Writer)) error {
	if wantsJSON(cmd) {
		return render.JSON(cmd.OutOrStdout(), value)
	}
	return render.Buffered(cmd.OutOrStdout(), text)
}

// notify tells the user something that is not a result, on one line of stderr.
func notify(cmd *cobra.Command, format string, args ...any) {
	newConsole(cmd).Notify(format, args...)
}

func newConsole(cmd *cobra.Command) *render.Console {
	return render.NewConsole(cmd.OutOrStdout(), cmd.ErrOrStderr())
}
