package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs/view"
)

// errOutput marks a failure to write, after which there is no use in reading on.
var errOutput = errors.New("cannot write the job's output")

// logPrinter prints allocations' output. It is safe for concurrent use.
type logPrinter struct {
	client  *sdk.Client
	console *render.Console
	prefix  bool // label each line with its instance
	json    bool
}

// logLine is what --json prints for each line of a log.
type logLine struct {
	Task    string `json:"task"`
	Index   int    `json:"index"`
	Attempt int    `json:"attempt"`
	Stream  string `json:"stream"`
	Text    string `json:"text"`
}

// print copies one allocation's log. Of part, it uses Tail and Follow.
func (p *logPrinter) print(ctx context.Context, alloc *view.Allocation, part sdk.LogOptions) (err error) {
	stdout, flushStdout := p.open(alloc, "stdout", p.console.Stdout)
	stderr, flushStderr := p.open(alloc, "stderr", p.console.Stderr)
	defer func() {
		if failure := errors.Join(flushStdout(), flushStderr()); failure != nil {
			err = fmt.Errorf("%w: %w", errOutput, failure)
		}
	}()
	part.Task, part.Index, part.Attempt = alloc.Task, alloc.Index, alloc.Attempt
	for chunk, err := range p.client.Logs(ctx, sdk.Ref(alloc.Job), part) {
		switch {
		case err != nil:
			return fmt.Errorf("cannot read the output of %s: %w", attemptName(alloc), err)
		case chunk.Stream == view.LogStdout:
			_, err = stdout.Write(chunk.Data)
		case chunk.Stream == view.LogStderr:
			_, err = stderr.Write(chunk.Data)
		default:
			p.console.Notify("%s: %s", attemptName(alloc), chunk.Data)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errOutput, err)
		}
	}
	return nil
}

func (p *logPrinter) open(alloc *view.Allocation, stream string, to io.Writer) (w io.Writer, flush func() error) {
	var lines *render.Lines
	switch {
	case p.json:
		lines = render.NewLines(p.console.Stdout, func(out, line []byte) []byte {
			return render.AppendJSONLine(out, logLine{alloc.Task, alloc.Index, alloc.Attempt, stream, string(line)})
		})
	case p.prefix:
		lines = render.NewLines(to, render.Prefix("["+instanceName(alloc)+"] "))
	default:
		return to, func() error { return nil }
	}
	return lines, lines.Flush
}
