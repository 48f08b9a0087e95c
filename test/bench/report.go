package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"
)

// printSetting says what is measured, and on what.
func (o *options) printSetting(ctx context.Context) error {
	for _, program := range []string{o.muster, o.nomad} {
		if program == "" {
			continue
		}
		output, err := exec.CommandContext(ctx, program, "version").Output()
		if err != nil {
			return fmt.Errorf("%s version: %w", program, err)
		}
		version, _, _ := strings.Cut(string(output), "\n")
		fmt.Println(version)
	}
	fmt.Printf("%d servers, the load and %d simulated nodes share this machine's %d CPUs.\n", servers, o.nodes, runtime.NumCPU())
	fmt.Printf("A node has %d CPUs, %v, %d GPUs and %d NUMA nodes. %d clients send one job a request.\n",
		nodeCPUs, nodeMemory, nodeGPUs, nodeNUMA, submitters)

	var disk unix.Statfs_t
	if err := unix.Statfs(os.TempDir(), &disk); err != nil {
		return fmt.Errorf("%s: %w", os.TempDir(), err)
	}
	if disk.Type == unix.TMPFS_MAGIC {
		fmt.Printf("%s is in memory, where fsync costs nothing. Set $TMPDIR to a folder on a disk.\n", os.TempDir())
	}
	fmt.Println()
	return nil
}

func (r result) print() {
	fmt.Printf("%s on %s, run %d: %d of %d placed in %.3f s, %.0f/s\n",
		r.workload, r.system, r.run, r.placed, r.workload.goal(), r.elapsed.Seconds(), r.rate())
	var processes []string
	for _, used := range r.usage {
		processes = append(processes, fmt.Sprintf("%s %.2f s %s", used.name, used.cpuSeconds, used.peakMemory.Rounded()))
	}
	fmt.Printf("    CPU time and peak memory: %s\n", strings.Join(processes, ", "))
}

const unevenness = `The comparison is uneven in these ways:
  - Muster runs as shipped, with TLS, a login token and an idempotency key on every request.
    Nomad runs tuned, with neither TLS nor access control. Both fsync their logs.
  - Muster's simulated nodes heartbeat, fetch their work and report it running while the clock runs.
    Nomad's are only records: they do none of that.
  - Nomad signs an RSA identity for each task, which is most of its time in big.
  - Connections open on the clock, so Muster's time includes a TLS handshake for each client.
  - A stopped run counts what it had placed: at the cap, or when Nomad had set all the rest aside
    to try again a minute later.
  - Few CPUs hide how either scheduler's workers scale.
`

// printSummary prints the median rates, and the ratio if there are two systems.
func (o *options) printSummary(results []result) {
	compared := o.muster != "" && o.nomad != ""
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\nworkload\tjobs\ttasks")
	for _, s := range o.systems {
		fmt.Fprintf(table, "\t%s", s)
	}
	if compared {
		fmt.Fprint(table, "\tratio")
	}
	for _, w := range o.workloads {
		fmt.Fprintf(table, "\n%s\t%d\t%d", w, w.jobs, w.goal())
		rates := map[string]float64{}
		for _, s := range o.systems {
			middle := median(results, w, s)
			rates[s.name] = middle.rate()
			fmt.Fprintf(table, "\t%.0f/s", middle.rate())
			if middle.stopped() {
				fmt.Fprint(table, " (stopped)")
			}
		}
		if compared {
			fmt.Fprintf(table, "\t%.1fx", rates["muster"]/rates["nomad"])
		}
	}
	fmt.Fprintln(table)
	table.Flush()
	if compared {
		fmt.Print("\n", unevenness)
	}
}

// median returns the middle run of a workload on a system; of two, the slower.
func median(results []result, w workload, s system) result {
	runs := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.workload != w || r.system.name != s.name })
	slices.SortFunc(runs, func(a, b result) int { return cmp.Compare(a.rate(), b.rate()) })
	return runs[(len(runs)-1)/2]
}
