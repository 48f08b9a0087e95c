package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupCluster, newUsageCommand) }

func newUsageCommand() *cobra.Command {
	var filter sdk.UsageFilter
	var asCSV bool
	cmd := &cobra.Command{
		Use:     "usage",
		Short:   "Show GPU- and CPU-hours, held and really used",
		Example: "  muster usage --by user,model --since 7d\n  muster usage --by queue,day --since 2030-01-01 --until 2030-01-31 --csv",
		Args:    arguments(),
		RunE: withClient(func(cmd *cobra.Command, client *sdk.Client, _ []string) error {
			if asCSV && wantsJSON(cmd) {
				return errors.New("give --csv or --json, and not both")
			}
			if err := cmp.Or(resolveDay("since", &filter.Since), resolveDay("until", &filter.Until)); err != nil {
				return err
			}
			for i, key := range filter.By {
				if filter.By[i] = strings.ToLower(strings.TrimSpace(key)); !slices.Contains(view.UsageKeys, filter.By[i]) {
					return fmt.Errorf("--by: %q is not one of %s", key, strings.Join(view.UsageKeys, ", "))
				}
			}
			rows, err := client.Usage(cmd.Context(), filter)
			if err != nil {
				return err
			}
			if asCSV {
				return writeUsageCSV(cmd.OutOrStdout(), filter.By, rows)
			}
			return printResult(cmd, rows, func(w io.Writer) {
				if len(rows) == 0 {
					notify(cmd, "nothing ran on those days")
					return
				}
				printUsage(w, rows)
			})
		}),
	}
	cmd.Flags().StringSliceVar(&filter.By, "by", []string{"queue"}, "split it by these `keys`: "+strings.Join(view.UsageKeys, ", "))
	cmd.Flags().StringVar(&filter.Since, "since", "", "the first `day` in UTC, as 2030-01-31, or as 7d for so long ago")
	cmd.Flags().StringVar(&filter.Until, "until", "", "the last `day`, written likewise")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV that is safe to open in a spreadsheet")
	addJSONFlag(cmd)
	return cmd
}

// resolveDay turns a length of time into the day that was so long ago.
func resolveDay(flag string, day *string) error {
	if _, err := time.Parse(time.DateOnly, *day); err == nil || *day == "" {
		return nil
	}
	var ago structs.Duration
	if ago.Set(*day) != nil {
		return fmt.Errorf("--%s: %q is neither a date such as 2030-01-31 nor a time ago such as 7d", flag, *day)
	}
	*day = time.Now().Add(-ago.Std()).UTC().Format(time.DateOnly)
	return nil
}

func printUsage(w io.Writer, rows []view.UsageRow) {
	hours := func(h float64) string { return strconv.FormatFloat(h, 'f', 2, 64) }
	used := func(used, held float64) string {
		if used == 0 || held == 0 {
			return ""
		}
		return fmt.Sprintf("%s (%.0f%%)", hours(used), 100*used/held)
	}
	table := render.NewTable("DAY", "QUEUE", "USER", "MODEL", "GPU-HOURS", "GPU USED", "CPU-HOURS", "CPU USED")
	for _, r := range rows {
		table.Add(r.Day, r.Queue, r.User, r.Model,
			hours(r.GPUHoursHeld), used(r.GPUHoursUsed, r.GPUHoursHeld), hours(r.CPUHoursHeld), used(r.CPUHoursUsed, r.CPUHoursHeld))
	}
	table.Print(w)
}

func writeUsageCSV(w io.Writer, by []string, rows []view.UsageRow) error {
	records := [][]string{slices.Concat(by, []string{"gpu_hours_held", "gpu_hours_used", "cpu_hours_held", "cpu_hours_used", "memory_gib_hours_held"})}
	for _, r := range rows {
		var record []string
		keys := map[string]string{"day": r.Day, "queue": r.Queue, "user": r.User, "model": r.Model}
		for _, key := range by {
			record = append(record, render.Cell(keys[key]))
		}
		for _, hours := range []float64{r.GPUHoursHeld, r.GPUHoursUsed, r.CPUHoursHeld, r.CPUHoursUsed, r.MemoryGiBHoursHeld} {
			record = append(record, strconv.FormatFloat(hours, 'f', 6, 64))
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}
