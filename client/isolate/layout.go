// Package isolate confines tasks to what they were granted.
//
// Each kind of limit comes from whichever cgroup hierarchy offers it, v1 or v2.
// Where none does, a weaker stand-in takes its place, and the [Layout] says so.
package isolate

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
)

// Controller is one thing that cgroups can do, by its v1 name.
type Controller string

// The controllers that Muster uses.
const (
	CPUSet  Controller = "cpuset"
	Memory  Controller = "memory"
	Devices Controller = "devices"
	PIDs    Controller = "pids"
	Freezer Controller = "freezer"
	CPU     Controller = "cpu"
	CPUAcct Controller = "cpuacct"
)

var controllers = []Controller{CPUSet, Memory, Devices, PIDs, Freezer, CPU, CPUAcct}

// Layout says where one keeper's cgroups are. With it, another process can
// freeze the tasks of a keeper that is stuck, or end those of one that died.
type Layout struct {
	Name   string // random, so that several clients can share a machine
	Keeper int    // its process id

	// Parents has, for each controller that works, the group that holds one
	// group for each run.
	Parents map[Controller]string
	// Unified is the parent in the v2 hierarchy, if that is used.
	Unified string

	Unenforced []structs.Unenforced
}

// Enforces reports whether the kernel enforces a controller's limits.
func (l *Layout) Enforces(c Controller) bool { return l.Parents[c] != "" }

func (l *Layout) onV2(c Controller) bool { return l.Enforces(c) && l.Parents[c] == l.Unified }

// hierarchies lists the parents once each: controllers can share one.
func (l *Layout) hierarchies() []string {
	return slices.Compact(slices.Sorted(maps.Values(l.Parents)))
}

// processes finds the processes of the run with this name.
func (l *Layout) processes(name string, census *census) processes {
	hash := fnv.New64a()
	hash.Write([]byte(l.Name + "/" + name))
	return processes{layout: l, name: name, mark: hash.Sum64()>>2 | 1<<62, census: census}
}

// Freeze pauses runs without the keeper's help. Each must have started: to
// freeze one that is still starting would freeze the keeper too.
func (l *Layout) Freeze(names []string) error {
	census := &census{}
	var errs []error
	for _, name := range names {
		run := l.processes(name, census)
		if err := run.Freeze(); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (l *Layout) save(record string) error {
	data, err := format.Append(nil, format.KeeperProtocol.Newest, l)
	if err != nil {
		return err
	}
	return renameio.WriteFile(record, data, 0o600)
}

func loadLayout(record string) (*Layout, error) {
	data, err := os.ReadFile(record)
	if err != nil {
		return nil, err
	}
	var layout Layout
	if err := format.KeeperProtocol.Load(data, &layout); err != nil {
		return nil, fmt.Errorf("reading %s: %w", record, err)
	}
	return &layout, nil
}

// Clear kills what is left of a dead keeper's runs, and removes the groups that
// its record names. It reports false if some process has yet to go: call it
// again. The names find runs that had no cgroup.
func Clear(record string, names []string) (done bool, err error) {
	layout, err := loadLayout(record)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	layout.Keeper = 0 // the number may be a task's by now
	names = slices.Clone(names)
	for _, parent := range layout.hierarchies() {
		for _, group := range subgroups(parent) {
			if name := filepath.Base(group); name != keeperLeaf {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)

	done = true
	census := &census{}
	for _, name := range slices.Compact(names) {
		run := layout.processes(name, census)
		run.Kill()
		// Orphans now belong to init, which in a container may never reap them.
		if slices.ContainsFunc(run.Members(), alive) || run.removeGroups() != nil {
			done = false
		}
	}
	if !done || layout.removeParents() != nil {
		return false, nil
	}
	return true, os.Remove(record)
}

func (l *Layout) removeParents() error {
	if l.Unified != "" {
		leaveLeaf(l.Unified)
	}
	var errs []error
	for _, parent := range l.hierarchies() {
		errs = append(errs, removeGroup(parent))
	}
	return errors.Join(errs...)
}
