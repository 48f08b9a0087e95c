package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs"
)

func printReplay(w io.Writer, report *simulate.Report) {
	var fates []string
	for _, fate := range []struct {
		jobs int
		name string
	}{
		{report.Jobs.Succeeded, "succeeded"}, {report.Jobs.TimedOut, "timed out"}, {report.Jobs.Running, "left running"},
		{report.Jobs.Waiting, "left waiting"}, {report.Jobs.Refused, "refused"}, {report.Jobs.Dropped, "dropped"},
	} {
		if fate.jobs > 0 {
			fates = append(fates, fmt.Sprint(fate.jobs, " ", fate.name))
		}
	}
	fmt.Fprintf(w, "%s on %s over %s: %s.\n\n",
		render.Count(report.Jobs.Total, "job"), render.Count(report.Nodes, "node"), spanOfSeconds(report.Seconds), strings.Join(fates, ", "))

	table := render.NewTable("RESOURCE", "CAPACITY", "MEAN HELD", "HELD AT END")
	for _, u := range report.Utilization {
		table.Add(u.Resource, u.Capacity, fmt.Sprintf("%.2f%%", 100*u.Mean), fmt.Sprintf("%.2f%%", 100*u.AtEnd))
	}
	table.Print(w)
	printReplayWaits(w, report)
	printReplayFairness(w, report)
	printReplayObstacles(w, report.Obstacles)
}

func spanOfSeconds(seconds float64) string {
	if seconds == 0 {
		return "0s"
	}
	return render.Span(time.Duration(seconds * float64(time.Second)))
}

// groupName leaves out a user's queue if there is no other.
func groupName(report *simulate.Report, g simulate.Group) string {
	switch {
	case g.User != "" && len(report.Queues) > 1:
		return "user " + g.User + " in " + g.Queue
	case g.User != "":
		return "user " + g.User
	case g.Queue != "":
		return "queue " + g.Queue
	case g.Size != "":
		return report.Resource + " " + g.Size
	default:
		return "all"
	}
}

func printReplayWaits(w io.Writer, report *simulate.Report) {
	unit := strings.ToUpper(strings.TrimSuffix(report.Resource, "s"))
	table := render.NewTable("JOBS OF", "COUNT", "STARTED", "MEAN WAIT", "MEDIAN", "P95", "MAX", unit+"-HOURS", "PREEMPTIONS", "HOURS LOST")
	for _, g := range slices.Concat([]simulate.Group{report.All}, report.Queues, report.Users, report.Sizes) {
		wait := func(seconds float64) string {
			if g.Started == 0 {
				return ""
			}
			return spanOfSeconds(seconds)
		}
		var lost string
		if g.Preemptions > 0 {
			lost = fmt.Sprintf("%.1f", g.LostHours)
		}
		table.Add(groupName(report, g), g.Jobs, g.Started, wait(g.Wait.Mean), wait(g.Wait.Median), wait(g.Wait.P95), wait(g.Wait.Max),
			fmt.Sprintf("%.1f", g.Hours), render.Stated(g.Preemptions), lost)
	}
	fmt.Fprintln(w)
	table.Print(w)
}

func printReplayFairness(w io.Writer, report *simulate.Report) {
	groups := slices.DeleteFunc(slices.Concat(report.Queues, report.Users), func(g simulate.Group) bool { return g.Fairness == nil })
	if len(groups) == 0 {
		return
	}
	unit := strings.ToUpper(report.Resource)
	table := render.NewTable("WHILE WORK WAITED IN", "FOR", "WEIGHT", unit+" HELD", unit+" DUE", "GUARANTEE", "BELOW IT FOR")
	for _, g := range groups {
		f, below := g.Fairness, ""
		if f.Guarantee > 0 {
			below = spanOfSeconds(f.BelowGuaranteeSeconds)
		}
		table.Add(groupName(report, g), spanOfSeconds(f.BackloggedSeconds), f.Weight,
			fmt.Sprintf("%.1f", f.Held), fmt.Sprintf("%.1f", f.Due), render.Stated(f.Guarantee), below)
	}
	fmt.Fprintln(w)
	table.Print(w)
}

func printReplayObstacles(w io.Writer, obstacles []simulate.Obstacle) {
	const shown = 20
	if len(obstacles) == 0 {
		return
	}
	table := render.NewTable("JOBS", "FATE", "SUCH AS", "WHY")
	for _, o := range obstacles[:min(len(obstacles), shown)] {
		table.Add(o.Jobs, o.Fate, o.Example, o.Reason)
	}
	fmt.Fprintln(w)
	table.Print(w)
	if len(obstacles) > shown {
		fmt.Fprintf(w, "--json has all %d reasons.\n", len(obstacles))
	}
}

func writePlacements(w io.Writer, replay *simulate.Replay) error {
	seconds := func(d structs.Duration) string {
		if d == simulate.Endless {
			return ""
		}
		return strconv.FormatFloat(float64(d/(structs.Millisecond/1000))/1e6, 'f', -1, 64)
	}
	rows := [][]string{{"name", "index", "node", "start", "end", "gpus"}}
	for p := range replay.Placements {
		gpus := strings.ReplaceAll(render.List(p.GPUs), ",", "|")
		rows = append(rows, []string{render.Cell(p.Job.Name), strconv.Itoa(p.Index), p.Node, seconds(p.Start), seconds(p.End), gpus})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
