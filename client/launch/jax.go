package launch

import (
	"maps"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
)

func wireJAX(m *member) (wiring, error) {
	coordinator := m.gangEndpoint(&m.Job.Members[0])
	w := wiring{defaults: variables{"JAX_COORDINATOR_ADDRESS": coordinator, "JAX_COORDINATOR_BIND_ADDRESS": coordinator}}
	first, total := m.countRanks(func(other *structs.Member) int {
		if m.Job.Spec.Tasks[other.Task].Launch == structs.LaunchGPU {
			return other.GPUs
		}
		return 1
	})
	var devices []string
	for local := range m.Grant.GPUs {
		devices = append(devices, strconv.Itoa(local))
	}
	if !m.rankPerGPU() {
		maps.Copy(w.defaults, jaxProcess(first, 0, total, strings.Join(devices, ",")))
		return w, nil
	}
	w.processes = len(devices)
	for local, device := range devices {
		w.ranks = append(w.ranks, jaxProcess(first, local, total, device))
	}
	return w, nil
}

func jaxProcess(first, local, total int, devices string) variables {
	id, count := strconv.Itoa(first+local), strconv.Itoa(total)
	return variables{
		"JAX_PROCESS_ID": id, "JAX_NUM_PROCESSES": count, "JAX_LOCAL_DEVICE_IDS": devices,
		// JAX itself reads neither of the first two. It takes them only from launchers
		// that it knows, so for a bare initialize() they are also said in Open MPI's way.
		"OMPI_MCA_orte_hnp_uri": "", "OMPI_COMM_WORLD_RANK": id, "OMPI_COMM_WORLD_SIZE": count,
		"OMPI_COMM_WORLD_LOCAL_RANK": strconv.Itoa(local),
	}
}
