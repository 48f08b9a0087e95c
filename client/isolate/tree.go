package isolate

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/structs"
)

// Tree is all of one keeper's groups. It and its groups belong to one goroutine.
type Tree struct {
	Layout

	groups  map[*Group]struct{}
	census  census
	offered structs.CPUSet
	mems    NodeSet // the NUMA nodes that the keeper may take memory from
	maxPIDs int64
	// outerOOMs counts, on v1, the times that a group above the runs' ran out.
	outerOOMs *oomCounter
}

// NewTree makes the parent groups beneath the caller's own, and first notes them
// in the file record, for [Clear]. The agent is the only other process that it
// may move.
func NewTree(record string, agent int) (*Tree, error) {
	t := &Tree{
		Layout:  Layout{Name: "muster-" + strings.ToLower(rand.Text()[:12]), Keeper: os.Getpid()},
		groups:  map[*Group]struct{}{},
		maxPIDs: min(readNumber("/proc/sys/kernel", "pid_max"), readNumber("/proc/sys/kernel", "threads-max")),
	}
	t.mems, _ = structs.ParseCPUSet(field(read("/proc/self", "status"), "Mems_allowed_list:"))
	if err := t.locate(); err != nil {
		return nil, fmt.Errorf("finding this process's cgroups: %w", err)
	}
	if err := t.save(record); err != nil {
		return nil, err
	}
	t.build(agent)
	return t, t.save(record)
}

// locate picks a parent for each controller. They can differ, since a process
// has a place of its own in each v1 hierarchy.
func (t *Tree) locate() error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return err
	}
	t.Parents = map[Controller]string{}
	var unified string
	for line := range strings.Lines(read("/proc/self", "cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		names, path, _ := strings.Cut(line, ":")
		for name := range strings.SplitSeq(names, ",") {
			switch own := ownGroup(mounts, name, path); {
			case own == "":
			case name == "":
				unified = filepath.Join(own, t.Name)
			case slices.Contains(controllers, Controller(name)):
				t.Parents[Controller(name)] = filepath.Join(own, t.Name)
			}
		}
	}
	for _, c := range controllers {
		if unified != "" && !t.Enforces(c) {
			t.Parents[c], t.Unified = unified, unified
		}
	}
	return nil
}

// ownGroup finds the folder of a path in a v1 controller's hierarchy, or for the
// empty name in v2's.
func ownGroup(mounts []*procfs.MountInfo, controller, path string) string {
	for _, mount := range slices.Backward(mounts) {
		_, has := mount.SuperOptions[controller]
		if controller == "" && mount.FSType == "cgroup2" || has && mount.FSType == "cgroup" {
			if below, err := filepath.Rel(mount.Root, path); err == nil && filepath.IsLocal(below) {
				return filepath.Join(mount.MountPoint, below)
			}
		}
	}
	return ""
}

// standIns say what happens in place of each controller that users would miss.
var standIns = map[Controller]string{
	CPUSet:  "tasks are pinned by affinity, which they can undo, and only prefer their NUMA node",
	Memory:  "memory is sampled, so a task can be over its limit for a moment",
	Devices: "only variables hide the GPUs that a task was not given",
	PIDs:    "a task can start any number of processes",
	Freezer: "tasks are paused with SIGSTOP",
}

// build makes the parents, and gives up the controllers that do not work.
func (t *Tree) build(agent int) {
	planned := t.hierarchies()
	var unified map[Controller]error
	if t.Unified != "" {
		unified = buildV2(t.Unified, agent)
	}
	for _, c := range controllers {
		var err error
		switch {
		case t.onV2(c):
			err = unified[c]
		case t.Enforces(c):
			err = t.buildV1(c)
		default:
			err = errors.New("no cgroup hierarchy has this controller")
		}
		if err == nil {
			continue
		}
		delete(t.Parents, c)
		if standIn := standIns[c]; standIn != "" {
			t.Unenforced = append(t.Unenforced, structs.Unenforced{What: string(c), Why: fmt.Sprintf("%v; %s", err, standIn)})
		}
	}
	for _, parent := range planned {
		if !slices.Contains(t.hierarchies(), parent) {
			_ = removeGroup(parent) // it is empty, if it was made at all
			if parent == t.Unified {
				t.Unified = ""
			}
		}
	}
}

func (t *Tree) buildV1(c Controller) error {
	parent := t.Parents[c]
	err := os.MkdirAll(parent, 0o755)
	if err != nil {
		return err
	}
	switch own := filepath.Dir(parent); c {
	case CPUSet:
		// A v1 cpuset starts empty, and takes no process until it is filled.
		return errors.Join(
			write(parent, "cpuset.cpus", read(own, "cpuset.cpus")),
			write(parent, "cpuset.mems", read(own, "cpuset.mems")))
	case Devices:
		// This changes nothing, and takes the same privilege as a denial.
		return write(parent, "devices.allow", "c 1:3 r")
	case Memory:
		t.outerOOMs, err = countOOMs(parent, nil)
	}
	return err
}

// Close removes the parent groups, which takes that every run's group is gone.
func (t *Tree) Close() error {
	t.outerOOMs.close()
	return t.removeParents()
}

// Refresh drops what the tree remembers of the machine's processes. Until the
// next call, one look at them serves all runs that have no cgroup.
func (t *Tree) Refresh() { t.census.forget() }
