package main

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs/fleet"
	"github.com/muster/muster/structs/jobspec"
)

func init() { register(groupCluster, newSimulateCommand) }

type simulateFlags struct {
	nodes, jobs, queues, format, placements string
	noWait                                  bool
	timeLimitFactor                         float64
}

func newSimulateCommand() *cobra.Command {
	var f simulateFlags
	cmd := &cobra.Command{
		Use:     "simulate --nodes FILE --jobs FILE",
		Short:   "Replay a trace of jobs through the scheduler, with no cluster",
		Example: "  muster simulate --nodes nodes.csv --jobs jobs.csv --queues queues.hcl",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case f.nodes == "" || f.jobs == "":
				return usageError(cmd, errors.New("name both files, with --nodes and --jobs"))
			case cmd.Flags().Changed("time-limit-factor") && !(f.timeLimitFactor > 0):
				return usageError(cmd, errors.New("--time-limit-factor must be above 0"))
			}
			report, err := interruptible(cmd.Context(), func() (*simulate.Report, error) { return f.replay(cmd) })
			if err != nil {
				return err
			}
			return printResult(cmd, report, func(w io.Writer) { printReplay(w, report) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.nodes, "nodes", "", "the nodes, as a CSV `file`")
	flags.StringVar(&f.jobs, "jobs", "", "the jobs, as a CSV `file`")
	flags.StringVar(&f.queues, "queues", "", "a queue `file` to try (default: the one queue of a new cluster)")
	flags.StringVar(&f.format, "format", "", "the jobs' `format`: muster, alibaba or philly (default: what the header shows)")
	flags.BoolVar(&f.noWait, "no-wait", false, "drop a job that cannot start when it arrives")
	flags.Float64Var(&f.timeLimitFactor, "time-limit-factor", 0, "give each job that has no time limit one of `N` times its duration")
	flags.StringVar(&f.placements, "placements", "", "write every allocation to this CSV `file`")
	addJSONFlag(cmd)
	return cmd
}

func (f *simulateFlags) replay(cmd *cobra.Command) (*simulate.Report, error) {
	// A replay keeps little, and makes much garbage.
	debug.SetGCPercent(400)
	config, err := f.read()
	if err != nil {
		return nil, err
	}
	replay, err := simulate.Run(cmd.Context(), config)
	if err != nil {
		return nil, err
	}
	if f.placements != "" {
		file, err := os.Create(f.placements)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(writePlacements(file, replay), file.Close()); err != nil {
			return nil, err
		}
	}
	return replay.Report(), nil
}

func (f *simulateFlags) read() (config simulate.Config, err error) {
	config.NoWait = f.noWait
	if config.Nodes, err = readTrace(f.nodes, fleet.ReadNodes); err != nil {
		return config, err
	}
	config.Jobs, err = readTrace(f.jobs, func(r io.Reader) ([]simulate.Job, error) { return simulate.ReadJobs(r, f.format) })
	if err != nil {
		return config, err
	}
	if f.timeLimitFactor > 0 {
		simulate.LimitTimes(config.Jobs, f.timeLimitFactor)
	}
	if f.queues == "" {
		return config, nil
	}
	file, err := os.Open(f.queues)
	if err != nil {
		return config, err
	}
	defer file.Close()
	config.Queues, err = jobspec.ReadQueues(f.queues, file)
	return config, err
}

// readTrace reads a file, which its name may show to be compressed.
func readTrace[T any](path string, read func(io.Reader) ([]T, error)) (rows []T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		text, err = gzip.NewReader(file)
	}
	if err == nil {
		rows, err = read(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rows, nil
}
