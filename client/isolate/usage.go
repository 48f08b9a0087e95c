package isolate

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/structs"
)

// Usage measures the run's CPU time and memory.
func (g *Group) Usage() structs.Usage {
	g.usage.CPUTime = max(g.usage.CPUTime, g.cpuTime())
	now, peak := g.memory()
	g.usage.Memory = max(now, 0)
	g.usage.MemoryPeak = max(g.usage.MemoryPeak, now, peak)
	return g.usage
}

// Reaped takes note of what the main process used, with the children that it
// waited for. Without cgroups, that is all there is to know of a short run.
func (g *Group) Reaped(used *unix.Rusage) {
	g.reapedTime = structs.Duration(used.Utime.Nano() + used.Stime.Nano())
	// A child's peak starts from its parent's, so a lower one is hidden.
	var keeper unix.Rusage
	if !g.tree.Enforces(Memory) && unix.Getrusage(unix.RUSAGE_SELF, &keeper) == nil && used.Maxrss > keeper.Maxrss {
		g.usage.MemoryPeak = max(g.usage.MemoryPeak, structs.Bytes(used.Maxrss)*structs.KiB)
	}
}

func (g *Group) cpuTime() structs.Duration {
	switch {
	case g.tree.onV2(CPUAcct):
		return structs.Duration(numberField(read(g.folder(CPUAcct), "cpu.stat"), "usage_usec")) * structs.Duration(time.Microsecond)
	case g.tree.Enforces(CPUAcct):
		return structs.Duration(readNumber(g.folder(CPUAcct), "cpuacct.usage"))
	}
	const tick = 10 * structs.Millisecond // USER_HZ is 100 wherever Go runs
	total := g.reapedTime
	for _, pid := range g.Members() {
		if process, err := procfs.NewProc(pid); err == nil {
			if stat, err := process.Stat(); err == nil {
				total += structs.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
			}
		}
	}
	return total
}

// memory measures the working set. The kernel's own figures include page cache,
// which any task that reads much data fills to its limit.
func (g *Group) memory() (now, peak structs.Bytes) {
	if !g.tree.Enforces(Memory) {
		return g.memoryOfProcesses(), 0
	}
	nowFile, peakFile, prefix := "memory.usage_in_bytes", "memory.max_usage_in_bytes", "total_"
	if g.tree.onV2(Memory) {
		nowFile, peakFile, prefix = "memory.current", "memory.peak", ""
	}
	folder := g.folder(Memory)
	stat := read(folder, "memory.stat")
	cache := numberField(stat, prefix+"inactive_file") + numberField(stat, prefix+"active_file")
	return structs.Bytes(readNumber(folder, nowFile) - cache), structs.Bytes(readNumber(folder, peakFile) - cache)
}

// memoryOfProcesses adds up the members' anonymous and shared memory. The quick
// sum counts a page once for each process that maps it, which would condemn a
// task with forked workers, so the slow one is taken whenever there are several.
func (g *Group) memoryOfProcesses() structs.Bytes {
	members := g.Members()
	var kib int64
	for _, pid := range members {
		if len(members) > 1 {
			if exact := read(procFolder(pid), "smaps_rollup"); field(exact, "Pss_Anon:") != "" {
				kib += numberField(exact, "Pss_Anon:") + numberField(exact, "Pss_Shmem:")
				continue
			}
		}
		status := read(procFolder(pid), "status")
		kib += numberField(status, "RssAnon:") + numberField(status, "RssShmem:")
	}
	return structs.Bytes(kib) * structs.KiB
}
