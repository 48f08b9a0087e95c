package structs

import (
	"maps"
	"slices"
	"strings"
)

// OutputVariable tells a task the folder of [Cluster.Output].
const OutputVariable = "MUSTER_OUTPUT"

// NamesOutput reports whether a job is seen to depend on its output folder. One whose
// program reads the variable for itself is not.
func (s *JobSpec) NamesOutput() bool {
	texts := slices.Collect(maps.Values(s.Env))
	for i := range s.Tasks {
		task := &s.Tasks[i]
		texts = append(append(texts, task.Command.Argv()...), task.Workdir, task.Venv, task.Stdout, task.Stderr)
		texts = slices.AppendSeq(texts, maps.Values(task.Env))
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(text, "$"+OutputVariable) || strings.Contains(text, "${"+OutputVariable+"}")
	})
}
