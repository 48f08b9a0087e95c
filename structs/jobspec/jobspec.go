// Package jobspec reads job files, which are HCL, into [structs.JobSpec].
//
// The attributes of a job file are the JSON names of the spec's fields, read by
// the fields' own types. A new attribute needs no change here.
package jobspec

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/structs"
)

// Job is what a job file says. It differs from a spec in what only the submitter
// can resolve.
type Job struct {
	structs.JobSpec
	After  []string `json:"after,omitempty"`  // ids, or names of the submitter's jobs
	Upload string   `json:"upload,omitempty"` // a folder, from the file's own
}

// A file is the state of reading one job file.
type file struct {
	name      string
	kind      string // "job", or "queue"
	faults    []Fault
	variables map[string]cty.Value // nil until all are read
	functions map[string]function.Function
	grid      structs.Grid // of the task that is being read
	budget    int          // how many more bytes its variables and functions may produce
}

func newFile(name string) *file {
	f := &file{name: name, kind: "job", functions: map[string]function.Function{}, budget: structs.MaxSpecBytes}
	for name, inner := range functions {
		f.functions[name] = f.limited(inner)
	}
	return f
}

// Read reads a job file, with values for its variables. The spec has passed
// [structs.JobSpec.Normalize], but is returned without the defaults, so that the
// caller can still tell what the file left out. What is wrong with the file
// comes back as an [*Error].
func Read(name string, r io.Reader, values map[string]string) (*Job, error) {
	raw, err := io.ReadAll(io.LimitReader(r, structs.MaxSpecBytes+1))
	if err != nil {
		return nil, err
	}
	f := newFile(name)
	var spec *Job
	if body := f.parse(raw); body != nil {
		spec = f.readTop(body, values)
	}
	if len(f.faults) > 0 {
		return nil, newError(name, f.faults)
	}
	return spec, nil
}

// paddedHeredoc finds unseen spaces after <<EOT, with which HCL sees no heredoc.
var paddedHeredoc = regexp.MustCompile(`(?m)(<<-?\w+)[ \t]+$`)

// parse returns nil if the file is not HCL within the limits.
func (f *file) parse(raw []byte) *hclsyntax.Body {
	if len(raw) > structs.MaxSpecBytes {
		f.fail(hcl.Range{}, "a %s file has at most %v%s", f.kind, structs.Bytes(structs.MaxSpecBytes), shorten[f.kind])
		return nil
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
	if err != nil || strings.ContainsRune(text, 0) {
		f.fail(hcl.Range{}, "it has NUL bytes, so it is not UTF-8 text: save it as UTF-8")
		return nil
	}
	// A carriage return left in a heredoc would reach the shell as part of a word.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	text = paddedHeredoc.ReplaceAllString(text, "$1")

	source := []byte(text)
	tokens, diagnostics := hclsyntax.LexConfig(source, f.name, hcl.InitialPos)
	if f.checkTokens(tokens); len(f.faults) > 0 {
		return nil
	}
	if !diagnostics.HasErrors() {
		var parsed *hcl.File
		if parsed, diagnostics = hclsyntax.ParseConfig(source, f.name, hcl.InitialPos); !diagnostics.HasErrors() {
			return parsed.Body.(*hclsyntax.Body)
		}
	}
	f.reportSyntax(diagnostics, source)
	return nil
}

func (f *file) readTop(body *hclsyntax.Body, values map[string]string) *Job {
	for _, attribute := range body.Attributes {
		f.fail(attribute.NameRange, `%s is outside any block: a job file is job "name" { … }`, attribute.Name)
	}
	var job *hclsyntax.Block
	var variables []*hclsyntax.Block
	for _, block := range body.Blocks {
		switch {
		case block.Type == "variable":
			variables = append(variables, block)
		case block.Type != "job":
			f.fail(block.TypeRange, "unknown block %q: the top of a file has one job block, and variable blocks%s",
				block.Type, didYouMean(block.Type, []string{"job", "variable"}))
		case job != nil:
			f.fail(block.TypeRange, "a file has one job, and the first is on line %d", job.TypeRange.Start.Line)
		default:
			job = block
		}
	}
	f.readVariables(variables, values)
	if job == nil {
		if len(f.faults) == 0 {
			f.fail(hcl.Range{}, `there is no job in it: the least is job "name" { task "main" { command = "…" } }, with each block on lines of its own`)
		}
		return nil
	}
	return f.readJob(job)
}

func (f *file) readJob(job *hclsyntax.Block) *Job {
	spec := &Job{JobSpec: structs.JobSpec{Name: f.label(job)}}
	f.readAttributes(job, spec)
	var tasks []*hclsyntax.Block
	for _, block := range job.Body.Blocks {
		if block.Type != "task" {
			f.unknownBlock(job, block)
			continue
		}
		if tasks, spec.Tasks = append(tasks, block), append(spec.Tasks, f.readTask(block)); len(tasks) > structs.MaxTasks {
			f.fail(block.TypeRange, "a job has at most %d tasks", structs.MaxTasks)
			return nil
		}
	}
	if len(f.faults) > 0 {
		return nil
	}
	if normal := f.validate(spec.JobSpec, job, tasks); len(f.faults) == 0 {
		for i, task := range tasks {
			f.checkPromises(job, normal, i)
			f.checkPromises(task, normal, i)
		}
	}
	return spec
}

func (f *file) readTask(block *hclsyntax.Block) structs.TaskSpec {
	task := structs.TaskSpec{Name: f.label(block)}
	// The grid comes first, since the other attributes may use its names.
	f.grid = nil
	if grid, written := block.Body.Attributes["grid"]; written {
		f.readAttribute(grid, fieldsOf(&task)["grid"])
		if f.grid = task.Grid; len(f.faults) > 0 {
			return task
		}
	}
	f.readAttributes(block, &task)
	for _, inner := range block.Body.Blocks {
		f.unknownBlock(block, inner)
	}
	return task
}

func (f *file) label(block *hclsyntax.Block) string {
	if len(block.Labels) != 1 || block.Labels[0] == "" {
		f.fail(block.TypeRange, `a %s block takes one name: %[1]s "name" { … }`, block.Type)
		return ""
	}
	return block.Labels[0]
}

// validate normalizes a copy of spec, and puts each fault on its line. After a
// fault in one task it goes on with the others, unless they depend on one another.
func (f *file) validate(spec structs.JobSpec, job *hclsyntax.Block, tasks []*hclsyntax.Block) *structs.JobSpec {
	spec.Tasks = slices.Clone(spec.Tasks)
	for {
		var fault *structs.SpecError
		if !errors.As(spec.Normalize(), &fault) {
			return &spec
		}
		block := job
		if fault.Task >= 0 {
			block = tasks[fault.Task]
		}
		place := block.TypeRange
		if attribute, written := block.Body.Attributes[fault.Field]; written {
			place = attribute.NameRange
		}
		f.fail(place, "%v", fault)
		if fault.Task < 0 || len(tasks) == 1 || spec.Gang || spec.LeaderTask() >= 0 {
			return nil
		}
		spec.Tasks, tasks = slices.Delete(spec.Tasks, fault.Task, fault.Task+1), slices.Delete(tasks, fault.Task, fault.Task+1)
	}
}
