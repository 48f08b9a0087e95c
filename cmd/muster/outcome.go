package main

import (
	"context"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

// The last lines of a failure are a courtesy, which must neither fill the screen nor
// wait long for a node that has gone.
const (
	lastLineCount     = 10
	lastLineBytes     = 4 << 10
	lastLinesPatience = 3 * time.Second
)

// lastLines returns the end of an attempt's output, or as much as can be had.
func lastLines(ctx context.Context, client *sdk.Client, alloc *view.Allocation) []string {
	ctx, cancel := context.WithTimeout(ctx, lastLinesPatience)
	defer cancel()
	var text []byte
	options := sdk.LogOptions{Task: alloc.Task, Index: alloc.Index, Attempt: alloc.Attempt, Tail: lastLineCount}
	for chunk, err := range client.Logs(ctx, sdk.Ref(alloc.Job), options) {
		if err == nil && chunk.Stream != view.LogNotice {
			text = append(text, chunk.Data...)
			text = text[max(len(text)-lastLineBytes, 0):]
		}
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		// Of a progress bar, a terminal would show only what follows its last return.
		line = strings.TrimRight(line, "\r\n")
		lines = append(lines, strings.ReplaceAll(line[strings.LastIndexByte(line, '\r')+1:], "\t", "    "))
	}
	return lines
}

// recallFailure shows the attempt that a job failed for, with its last lines.
func recallFailure(ctx context.Context, client *sdk.Client, console *render.Console, job *view.Job) {
	if job.FirstFailure == nil {
		return
	}
	console.Notify("first failure: %s", describeFailure(job.FirstFailure))
	for _, line := range lastLines(ctx, client, job.FirstFailure) {
		console.Notify("  | %s", line)
	}
}

// conclude tells how a job ended, and returns the error with which the process
// exits likewise.
func conclude(console *render.Console, job *view.Job) error {
	end := describeEnd(describeJobState(job), render.Elapsed(job.Started, job.Finished), job.Message)
	if job.Counts.Total() > 1 {
		end += "; " + describeCounts(job.Counts)
	}
	if job.Restarts > 0 {
		end += "; " + describeRestarts(job)
	}
	console.Notify("job %d %s", job.ID, end)
	if code := exitCodeOf(job); code != 0 {
		return code
	}
	return nil
}

// exitCodeOf is 0 only for a job that succeeded: a task that Muster stops may
// well exit with 0.
func exitCodeOf(job *view.Job) exitCode {
	switch {
	case job.State == structs.JobSucceeded:
		return 0
	case job.State == structs.JobCancelled:
		return exitInterrupted
	case job.Reason == structs.ReasonTimeLimit, job.Reason == structs.ReasonIdle:
		return exitTimeLimit
	case job.Reason.State().Interrupted():
		return exitMuster
	case job.ExitCode != nil && *job.ExitCode != 0:
		return exitCode(*job.ExitCode)
	default:
		return exitFailed
	}
}
