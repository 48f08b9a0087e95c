package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster/muster/structs"
)

// shapeFlags are the flags that give a task more than one instance.
type shapeFlags struct {
	nodes string
	array structs.Ranges
	grid  []string
}

func (s *shapeFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&s.nodes, "nodes", "", "run a gang of one instance on each of `N` nodes; MIN:MAX makes it elastic")
	flags.Var(flagOf(&s.array, "indexes"), "array", "run an instance for each of these, such as 0-199 or 1,5-9, as MUSTER_INDEX")
	flags.StringArrayVar(&s.grid, "grid", nil, "run an instance for every combination of `name=a,b,c`, as variables (repeatable)")
}

// apply shapes the first task of spec.
func (s *shapeFlags) apply(given func(flag string) bool, spec *structs.JobSpec) error {
	task := &spec.Tasks[0]
	switch {
	case given("nodes") && (given("array") || given("grid")):
		return errors.New("--nodes makes one gang, and cannot go with --array or --grid: submit a gang for each value")
	case given("nodes"):
		spec.Gang = true
		return s.setNodes(task)
	case given("array") && len(s.array) == 0:
		return errors.New("--array names no index: write it as 0-199, or 1,5-9")
	case given("array") || given("grid"):
		task.Count, task.Indexes = nil, s.array
	}
	return s.setGrid(task)
}

func (s *shapeFlags) setNodes(task *structs.TaskSpec) error {
	from, to, elastic := strings.Cut(s.nodes, ":")
	if !elastic {
		to = from
	}
	least, err1 := strconv.Atoi(from)
	most, err2 := strconv.Atoi(to)
	if err1 != nil || err2 != nil || least < 1 || least > most {
		return fmt.Errorf("--nodes %s: write a number from 1, or the least and the most, as in 2:8", s.nodes)
	}
	task.Count, task.Indexes, task.MinCount, task.PerNode = &most, nil, 0, 1
	if elastic {
		task.MinCount = least
	}
	return nil
}

// setGrid puts the values of --grid above those of the job file.
func (s *shapeFlags) setGrid(task *structs.TaskSpec) error {
	seen := map[string]bool{}
	for _, text := range s.grid {
		name, list, _ := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); seen[name] {
			return fmt.Errorf("--grid %s is given twice: list its values in one, as in %[1]s=a,b", name)
		}
		seen[name] = true
		values := strings.Split(list, ",")
		for i := range values {
			if values[i] = strings.TrimSpace(values[i]); values[i] == "" {
				return fmt.Errorf("--grid %s: a value is missing: write it as name=a,b,c", text)
			}
		}
		if task.Grid == nil {
			task.Grid = structs.Grid{}
		}
		task.Grid[name] = values
	}
	return nil
}
