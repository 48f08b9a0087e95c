package nodeenv

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
)

// readLimits narrows the machine to what this process may use.
func (m *Machine) readLimits() {
	status := m.root.table("/proc/self/status", ":")
	cpuset := m.root.cgroups("cpuset")

	m.UsableCPUs = narrow(m.Hardware.CPUs, parseList(status["Cpus_allowed_list"]), effective(cpuset, "cpus"))
	if barred := m.Hardware.CPUs.Minus(m.UsableCPUs); !barred.IsZero() {
		m.note("to offer them, start Muster outside that limit", "this process's affinity or cpuset bars CPUs %v", barred)
	}

	mems := []structs.CPUSet{parseList(status["Mems_allowed_list"]), effective(cpuset, "mems")}
	for id, memory := range m.taskMemory {
		if slices.ContainsFunc(mems, func(set structs.CPUSet) bool { return !set.IsZero() && !set.Contains(int(id)) }) {
			delete(m.taskMemory, id)
		} else {
			m.UsableMemory += memory
		}
	}
	if total := m.root.totalMemory(); total > 0 { // a container may show less than its nodes have
		m.UsableMemory = min(m.UsableMemory, total)
	}
	if limit := memoryLimit(m.root.cgroups("memory")); limit < m.UsableMemory {
		m.note("to offer more, start Muster outside that limit", "this process's cgroup limits its memory to %s", limit.Rounded())
		m.UsableMemory = limit
	}
}

// narrow applies limits to a set. An empty limit is an unknown one.
func narrow(cpus structs.CPUSet, limits ...structs.CPUSet) structs.CPUSet {
	for _, limit := range limits {
		if !limit.IsZero() {
			cpus = cpus.Intersect(limit)
		}
	}
	return cpus
}

// effective reads "cpus" or "mems" from the nearest cpuset that has it: under v2,
// under v1, under v1 before Linux 3.17, or under the old cpuset file system.
func effective(groups []tree, what string) structs.CPUSet {
	for _, group := range groups {
		for _, file := range []string{"cpuset." + what + ".effective", "cpuset.effective_" + what, "cpuset." + what, what} {
			if set := parseList(group.text(file)); !set.IsZero() {
				return set
			}
		}
	}
	return structs.CPUSet{}
}

// memoryLimit is the lowest limit of any of the groups.
func memoryLimit(groups []tree) structs.Bytes {
	limit := int64(structs.PiB)
	for _, group := range groups {
		// Under v1, memory.stat also knows the limits of ancestors that are out of view.
		inherited := group.table("memory.stat", " ")["hierarchical_memory_limit"]
		for _, text := range []string{group.text("memory.max"), group.text("memory.high"), group.text("memory.limit_in_bytes"), inherited} {
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				limit = min(limit, n)
			}
		}
	}
	return structs.Bytes(limit)
}

// cgroups returns this process's group for a controller, and then each of its
// ancestors that is mounted.
func (t tree) cgroups(controller string) []tree {
	mounts := t.mounts()
	hierarchy := slices.IndexFunc(mounts, func(m mount) bool {
		return m.kind == controller || m.kind == "cgroup" && slices.Contains(m.options, controller)
	})
	listed := controller
	if hierarchy < 0 {
		hierarchy, listed = slices.IndexFunc(mounts, func(m mount) bool { return m.kind == "cgroup2" }), ""
	}
	if hierarchy < 0 {
		return nil
	}
	var own string
	for line := range strings.SplitSeq(t.text("/proc/self/cgroup"), "\n") {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), listed) {
			own = fields[2]
		}
	}
	own = cmp.Or(own, t.text("/proc/self/"+controller)) // cpusets are older than cgroups, and have their own file

	top := t.sub(mounts[hierarchy].point)
	var groups []tree
	for group := path.Join("/", strings.TrimPrefix(own, mounts[hierarchy].root)); group != "/"; group = path.Dir(group) {
		groups = append(groups, top.sub(group))
	}
	return append(groups, top)
}

// A mount shows the folder root of a file system at point.
type mount struct {
	root, point, kind string
	options           []string
}

// mounts prefers mountinfo, which alone says which part of a hierarchy a
// container was given.
func (t tree) mounts() []mount {
	var mounts []mount
	for line := range strings.Lines(t.text("/proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		if place, source := strings.Fields(before), strings.Fields(after); len(place) >= 5 && len(source) >= 3 {
			mounts = append(mounts, mount{root: place[3], point: place[4], kind: source[0], options: strings.Split(source[2], ",")})
		}
	}
	if mounts != nil {
		return mounts
	}
	for line := range strings.Lines(cmp.Or(t.text("/proc/self/mounts"), t.text("/proc/mounts"))) {
		if fields := strings.Fields(line); len(fields) >= 4 {
			mounts = append(mounts, mount{point: fields[1], kind: fields[2], options: strings.Split(fields[3], ",")})
		}
	}
	return mounts
}
