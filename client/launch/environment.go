package launch

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

type variables map[string]string

var reference = regexp.MustCompile(`\$\{\w+\}`)

// fill replaces each ${name} that v has.
func (v variables) fill(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if value, known := v[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

func (v variables) list() []string {
	list := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}

func (n *Node) musterVariables(launch *agent.Launch, scratch string) variables {
	task := launch.TaskSpec()
	own := variables{
		"MUSTER_JOB_ID":  fmt.Sprint(launch.Job.ID),
		"MUSTER_TASK":    task.Name,
		"MUSTER_INDEX":   strconv.Itoa(launch.Index),
		"MUSTER_COUNT":   strconv.Itoa(cmp.Or(task.OriginalCount, launch.Count)),
		"MUSTER_ATTEMPT": strconv.Itoa(launch.Attempt),
		"MUSTER_NODE":    n.Name,
		"MUSTER_SCRATCH": scratch,
	}
	for i, name := range task.PortNames() {
		own["MUSTER_PORT_"+structs.VariableName(name)] = strconv.Itoa(launch.Grant.Ports[i])
	}
	maps.Copy(own, task.Grid.At(launch.Index))
	return own
}

// commandLine fills in a task's command. A shell finds a grid's values among its
// variables, where they cannot be taken for code.
func commandLine(task *structs.TaskSpec, own variables) (argv []string) {
	if task.Command.Shell != "" {
		own = maps.Clone(own)
		maps.DeleteFunc(own, func(name, _ string) bool { return task.Grid[name] != nil })
	}
	for _, arg := range task.Command.Argv() {
		argv = append(argv, own.fill(arg))
	}
	return argv
}

// environment builds a task's variables from nothing: first the defaults, then
// the user's, then those that the user cannot change.
func (n *Node) environment(launch *agent.Launch, user *account, own variables, wired *wiring, filtered bool) (env variables, notices []string) {
	stated := variables{}
	for _, from := range []map[string]string{launch.Job.Spec.Env, launch.TaskSpec().Env} {
		for name, value := range from {
			stated[name] = own.fill(value)
		}
	}
	env = variables{
		"HOME": user.home, "USER": user.name, "LOGNAME": user.name, "PATH": defaultPath,
		"PYTHONUNBUFFERED": "1", // or its output would reach the log only at the end
	}
	// The other libraries follow OMP_NUM_THREADS when they have no word of their own.
	if _, chosen := stated["OMP_NUM_THREADS"]; !chosen {
		cpus := int((launch.Grant.CPUAmount() + structs.WholeCPU - 1) / structs.WholeCPU)
		threads := strconv.Itoa(max(1, cpus/max(1, wired.processes)))
		for _, name := range []string{"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_MAX_THREADS"} {
			env[name] = threads
		}
	}
	maps.Copy(env, openCLVariables(&launch.Grant))
	maps.Copy(env, wired.defaults)
	maps.Copy(env, stated)
	maps.Copy(env, own)

	visible := n.visibility(&launch.Grant, filtered)
	for _, selector := range selectors {
		if value, set := stated[selector.variable]; set && value != visible[selector.variable] {
			notices = append(notices, fmt.Sprintf("the job's %s is not used: a task sees the GPUs that it was given, so ask for them with gpus", selector.variable))
		}
		delete(env, selector.variable)
	}
	maps.Copy(env, visible)
	return env, notices
}
