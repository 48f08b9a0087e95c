package launch

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/muster/muster/structs"
)

// wireMPI has the leader run the command, and the other members wait for its mpirun to
// start a daemon in them, through `muster rsh`.
func wireMPI(m *member) (wiring, error) {
	w := wiring{defaults: variables{
		"TMPDIR":                 "${MUSTER_SCRATCH}", // or members on one machine would share a session folder
		"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
	}}
	own := m.Job.Members[m.position()]
	w.processes = mpiSlots(m.Job.Spec, &own)
	onLoopback := net.ParseIP(own.Address).IsLoopback()
	leader, _ := m.Job.Spec.Leader(m.Job.ID)
	if m.Instance != leader {
		w.command = []string{"/bin/sleep", "infinity"}
		// Ranks name their shared memory by host name and local rank.
		if onLoopback || slices.ContainsFunc(m.Job.Members, func(other structs.Member) bool {
			return other.Address == own.Address && (other.Task != own.Task || other.Index != own.Index)
		}) {
			w.defaults["OMPI_MCA_btl_vader_backing_directory"] = "${MUSTER_SCRATCH}"
		}
		return w, nil
	}

	var hosts strings.Builder
	fmt.Fprintf(&hosts, "localhost slots=%d\n", w.processes)
	for i := range m.Job.Members {
		if other := &m.Job.Members[i]; other.Task != own.Task || other.Index != own.Index {
			fmt.Fprintf(&hosts, structs.MPIHostFormat+" slots=%d\n", other.Task, other.Index, mpiSlots(m.Job.Spec, other))
		}
	}
	w.files = map[string]string{"hostfile": hosts.String()}
	// mpirun passes these on to its daemons and ranks.
	parameters := variables{
		"orte_default_hostfile": "${MUSTER_SCRATCH}/hostfile",
		"plm_rsh_agent":         "muster rsh",
		// With this the daemons also leave the sessions that started them, and so outlast an election.
		"plm_rsh_no_tree_spawn":     "1",
		"if_base_do_not_resolve":    "1",    // the hosts' names are in no DNS
		"hwloc_base_binding_policy": "none", // each member has CPUs of its own, which mpirun does not know
	}
	if onLoopback {
		parameters["oob_tcp_if_include"], parameters["btl_tcp_if_include"] = m.node.Interface, m.node.Interface
	}
	for name, value := range parameters {
		w.defaults["OMPI_MCA_"+name] = value
	}
	return w, nil
}

// mpiSlots is one for each GPU, or with none for each CPU.
func mpiSlots(spec *structs.JobSpec, member *structs.Member) int {
	return cmp.Or(member.GPUs, int((spec.Tasks[member.Task].CPUs+structs.WholeCPU-1)/structs.WholeCPU), 1)
}
