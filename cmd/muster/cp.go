package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/archive"
)

func init() { register(groupJobs, newCopyCommand) }

func newCopyCommand() *cobra.Command {
	var options sdk.CopyOptions
	var index int
	cmd := &cobra.Command{
		Use:   "cp JOB:PATH DEST",
		Short: "Copy a file or folder from a running or finished job",
		Long: `Copy a file or folder from a job to DEST, or into DEST if that is a folder.

PATH is from the task's folder, or starts with MUSTER_OUTPUT for the job's output folder.`,
		Example: `  muster cp train:checkpoints .
  muster cp --index 3 41:MUSTER_OUTPUT/model.pt best.pt`,
		Args: arguments("JOB:PATH", "DEST"),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, args []string) error {
			job, source, found := strings.Cut(args[0], ":")
			if !found {
				return usageError(cmd, fmt.Errorf("%q names no job: write JOB:PATH, or JOB:. for the task's whole folder", args[0]))
			}
			if cmd.Flags().Changed("attempt") && options.Attempt < 1 {
				return errors.New("--attempt must be at least 1")
			}
			options.Path = source
			replace(cmd.Flags().Changed("index"), &options.Index, &index)
			console, meter := newConsole(cmd), render.NewMeter(cmd.ErrOrStderr())
			defer meter.Clear()
			folder, name := destination(source, args[1])
			return client.Copy(cmd.Context(), job, options, func(content io.Reader) error {
				if err := os.MkdirAll(folder, 0o777); err != nil {
					return err
				}
				root, err := os.OpenRoot(folder)
				if err != nil {
					return err
				}
				defer root.Close()
				return archive.UnpackPath(root, archive.Watch(content, meter.Start(cmd.Context(), "copying", 0)), name, func(why error) {
					meter.Clear()
					console.Notify("not copied: %v", why)
				})
			})
		}),
	}
	cmd.Flags().StringVar(&options.Task, "task", "", "from the task of this `name` (default: the leader, or else the first that is no helper)")
	cmd.Flags().IntVar(&index, "index", 0, "from the instance with this index (default: the lowest)")
	cmd.Flags().IntVar(&options.Attempt, "attempt", 0, "from this attempt (default: the latest)")
	return cmd
}

// destination is where a copy goes, as cp has it. The node has no say in the name.
func destination(source, target string) (folder, name string) {
	if info, err := os.Stat(target); err == nil && info.IsDir() || strings.HasSuffix(target, "/") {
		source, _ = structs.InOutput(source)
		return target, path.Base(source)
	}
	return filepath.Dir(target), filepath.Base(target)
}
