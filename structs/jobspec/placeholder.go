package jobspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/muster/muster/structs"
)

// A placeholder, such as ${MUSTER_INDEX} or a name in the task's grid, has no value
// until a task starts. It evaluates to its own text, for the node to fill in.
var (
	placeholders = []string{
		"MUSTER_JOB_ID", "MUSTER_TASK", "MUSTER_INDEX", "MUSTER_COUNT", "MUSTER_ATTEMPT", "MUSTER_NODE", "MUSTER_SCRATCH",
		"MUSTER_OUTPUT", "MUSTER_CONFIG", structs.UploadVariable,
	}
	// filledAtStart are the attributes in which the node does so.
	filledAtStart = []string{"command", "env", "workdir", "venv", "stdout", "stderr"}
)

// These are followed by the name of a port or a task.
const (
	portPrefix   = "MUSTER_PORT_"
	leaderPrefix = "MUSTER_LEADER_"
	hostsPrefix  = "MUSTER_HOSTS_"
)

func (f *file) isPlaceholder(name string) bool {
	_, inGrid := f.grid[name]
	return inGrid || slices.Contains(placeholders, name) ||
		strings.HasPrefix(name, portPrefix) || strings.HasPrefix(name, leaderPrefix) || strings.HasPrefix(name, hostsPrefix)
}

func (f *file) checkPlaceholder(attribute string, reference hcl.Traversal) bool {
	name, place := reference.RootName(), reference.SourceRange()
	_, isVariable := f.variables[name]
	switch nearInGrid := didYouMean(name, slices.Sorted(maps.Keys(f.grid))); {
	case f.isPlaceholder(name) && slices.Contains(filledAtStart, attribute):
		return true
	case f.isPlaceholder(name):
		f.fail(place, "%s has no value until the task starts, so it works only in %s", name, strings.Join(filledAtStart, ", "))
	case strings.HasPrefix(name, "MUSTER_"):
		f.fail(place, "%s is unknown: Muster fills in %s, %s<NAME>, %s<NAME> and %s<TASK>%s",
			name, strings.Join(placeholders, ", "), portPrefix, leaderPrefix, hostsPrefix, didYouMean(name, placeholders))
	case isVariable:
		f.fail(place, "%s is unknown: write the file's variable as var.%[1]s, or a shell's as $%[1]s", name)
	case nearInGrid != "":
		f.fail(place, "%s is not in the task's grid%s", name, nearInGrid)
	case slices.Contains(filledAtStart, attribute):
		f.fail(place, "%s is unknown: write a shell variable as $%[1]s or $${%[1]s} in a command that is a string, and other text in quotes", name)
	default:
		f.fail(place, "%s is unknown: write text in quotes, as %[1]q, and a variable as var.%[1]s", name)
	}
	return false
}

// checkPromises makes sure that a task of a normalized spec will have each port and
// peer that block mentions.
func (f *file) checkPromises(block *hclsyntax.Block, spec *structs.JobSpec, task int) {
	for _, attribute := range block.Body.Attributes {
		for _, reference := range attribute.Expr.Variables() {
			switch name, place := reference.RootName(), reference.SourceRange(); {
			case strings.HasPrefix(name, portPrefix):
				f.checkPort(reference, portPrefix, &spec.Tasks[task])
			case strings.HasPrefix(name, leaderPrefix) && spec.LeaderTask() < 0:
				f.fail(place, "%s names a port of the leader, and no task has leader = true", name)
			case strings.HasPrefix(name, leaderPrefix):
				f.checkPort(reference, leaderPrefix, &spec.Tasks[spec.LeaderTask()])
			case strings.HasPrefix(name, hostsPrefix) && !spec.Gang:
				f.fail(place, "%s is known only in a gang: set gang = true in the job", name)
			case strings.HasPrefix(name, hostsPrefix) && !slices.Contains(hostsPlaceholders(spec), name):
				f.fail(place, "%s names no task of the gang: it has %s", name, strings.Join(hostsPlaceholders(spec), ", "))
			}
		}
	}
}

func (f *file) checkPort(reference hcl.Traversal, prefix string, task *structs.TaskSpec) {
	port := strings.TrimPrefix(reference.RootName(), prefix)
	if _, declared := task.Ports[strings.ToLower(port)]; !declared || port != strings.ToUpper(port) {
		f.fail(reference.SourceRange(), "task %q has no %s: with ports = { %s = 0 } it has %s%s",
			task.Name, reference.RootName(), strings.ToLower(port), prefix, strings.ToUpper(port))
	}
}

func hostsPlaceholders(spec *structs.JobSpec) (names []string) {
	for i := range spec.Tasks {
		if spec.IsMember(i) {
			names = append(names, hostsPrefix+structs.VariableName(spec.Tasks[i].Name))
		}
	}
	return names
}
