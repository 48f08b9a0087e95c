package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/jobspec"
	"github.com/muster/muster/test/testenv"
)

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Checkout(t), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestExamplesAreValid(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Checkout(t), "docs", "examples", "*.hcl"))
	blocks := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllStringSubmatch(readDoc(t, "jobs.md"), -1)
	if len(paths) == 0 || len(blocks) == 0 {
		t.Fatalf("found %d example files and %d examples in the reference", len(paths), len(blocks))
	}
	validate := func(path, stdin string) {
		root := newRootCommand()
		root.SetArgs([]string{"validate", path})
		root.SetIn(strings.NewReader(stdin))
		root.SetOut(io.Discard)
		if err := root.Execute(); err != nil {
			t.Error(err)
		}
	}
	for _, path := range paths {
		validate(path, "")
	}
	for _, block := range blocks {
		validate("-", block[1])
	}
}

func TestEveryAttributeAndReasonHasARow(t *testing.T) {
	reference := readDoc(t, "jobs.md")
	names := append(jobspec.Attributes("job"), jobspec.Attributes("task")...)
	for reason := structs.ReasonExit; !strings.HasPrefix(reason.String(), "unknown"); reason++ {
		names = append(names, reason.String())
	}
	for _, name := range names {
		if !strings.Contains(reference, "\n| `"+name+"` |") {
			t.Errorf("docs/jobs.md has no row for %s", name)
		}
	}
}

func TestEveryCommandAndFlagHasAnEntry(t *testing.T) {
	reference := readDoc(t, "cli.md")
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			visit(child)
		}
		if cmd.HasSubCommands() || cmd.Hidden {
			return
		}
		if name := strings.TrimPrefix(cmd.CommandPath(), "muster "); !regexp.MustCompile("\n\\| `" + name + "[ `]").MatchString(reference) {
			t.Errorf("docs/cli.md has no row for %s", name)
		}
		if cmd.GroupID == string(groupDaemons) { // whose flags are in docs/cluster.md
			return
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !strings.Contains(reference, "`--"+flag.Name) {
				t.Errorf("docs/cli.md does not mention %s --%s", cmd.CommandPath(), flag.Name)
			}
		})
	}
	visit(newRootCommand())
}

func TestEveryQueueAttributeHasARow(t *testing.T) {
	reference := readDoc(t, "queues.md")
	for _, name := range jobspec.Attributes("queue") {
		if !strings.Contains(reference, "\n| `"+name+"` |") {
			t.Errorf("docs/queues.md has no row for %s", name)
		}
	}
	example := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindStringSubmatch(reference)[1]
	if _, err := jobspec.ReadQueues("queues.md", strings.NewReader(example)); err != nil {
		t.Error(err)
	}
}
