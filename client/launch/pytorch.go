package launch

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/structs"
)

// wirePyTorch serves both torchrun, which takes each flag's default from a PET_
// variable, and programs that read the variables of env:// themselves.
func wirePyTorch(m *member) (wiring, error) {
	task := m.TaskSpec()
	w := wiring{processes: max(1, len(m.Grant.GPUs))}
	// torchrun passes on only the signals that it handles, and dies of any other.
	signals := []string{"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"}
	if own := "SIG" + string(task.Signal); !slices.Contains(signals, own) && own != "SIGKILL" {
		signals = append(signals, own)
	}
	w.defaults = variables{
		"PET_NPROC_PER_NODE":    strconv.Itoa(w.processes),
		"PET_LOCAL_ADDR":        m.node.Address,
		"PET_RDZV_ID":           m.rendezvousID(),
		"PET_SIGNALS_TO_HANDLE": strings.Join(signals, ","),
		"PET_SHUTDOWN_TIMEOUT":  strconv.Itoa(int(math.Ceil(task.Grace.Std().Seconds()))),
	}
	if least, most := gangSize(m.Job.Spec); least < most {
		maps.Copy(w.defaults, m.elasticRendezvous(least, most))
		return w, nil
	}
	maps.Copy(w.defaults, m.staticRendezvous())

	first, total := m.countRanks(func(other *structs.Member) int { return max(1, other.GPUs) })
	switch {
	case m.rankPerGPU():
		for local := range w.processes {
			w.ranks = append(w.ranks, m.torchRank(first, local, total))
		}
	case total == len(m.Job.Members):
		// With one rank to a member, plain `python train.py` can be that rank. With
		// more it gets none, and so fails where it would have left GPUs idle.
		w.defaults["RANK"], w.defaults["WORLD_SIZE"] = strconv.Itoa(first), strconv.Itoa(total)
		// LOCAL_RANK keeps Lightning from starting processes, which it may want on CPUs.
		if len(m.Grant.GPUs) == 1 {
			w.defaults["LOCAL_RANK"], w.defaults["LOCAL_WORLD_SIZE"] = "0", "1"
		}
	}
	return w, nil
}

// rendezvousID differs from round to round, so that none meets the remains of another.
func (m *member) rendezvousID() string { return fmt.Sprintf("muster-%d-%d", m.Job.ID, m.Job.Round) }

func gangSize(spec *structs.JobSpec) (least, most int) {
	for i := range spec.Tasks {
		if task := &spec.Tasks[i]; spec.IsMember(i) {
			least, most = least+task.Quorum(), most+*task.Count
		}
	}
	return least, most
}

func (m *member) staticRendezvous() variables {
	master := &m.Job.Members[0]
	port, position := portNumber(m.Job.Spec, master, structs.GangPort), strconv.Itoa(m.position())
	return variables{
		"MASTER_ADDR": master.Address, "MASTER_PORT": port, "NODE_RANK": position,
		// torchrun joins these two with a colon, so IPv6 needs its brackets.
		"PET_MASTER_ADDR": strings.TrimSuffix(m.gangEndpoint(master), ":"+port), "PET_MASTER_PORT": port,
		"PET_NODE_RANK": position, "PET_NNODES": strconv.Itoa(len(m.Job.Members)),
	}
}

const (
	// lastCallSeconds is how long a quorum waits for more members. torchrun's own 30
	// would be paid at every change, though a late member can join at any time.
	lastCallSeconds = 3
	// torchrun cannot tell a lost peer from a bug, and restarts its workers for both.
	// It gets enough restarts for each spare member to go and come back, but so few
	// that a bug soon fails the job.
	leastRestarts, mostRestarts = 3, 20
)

// elasticRendezvous has the leader host the store, since the gang never shrinks it away.
func (m *member) elasticRendezvous(least, most int) variables {
	host := m.Job.Leader
	return variables{
		"PET_NNODES":        fmt.Sprintf("%d:%d", least, most),
		"PET_RDZV_BACKEND":  "c10d",
		"PET_RDZV_ENDPOINT": m.gangEndpoint(host),
		"PET_RDZV_CONF":     fmt.Sprintf("is_host=%t,last_call_timeout=%d", host.Task == m.Task && host.Index == m.Index, lastCallSeconds),
		"PET_MAX_RESTARTS":  strconv.Itoa(min(leastRestarts+2*(most-least), mostRestarts)),
		// The workers' shared store is set up only in a member's first rendezvous, so
		// one that joins later would wait for it in vain.
		"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
	}
}

// torchRank is what torchrun would give one of its workers.
func (m *member) torchRank(first, local, total int) variables {
	rank, world := strconv.Itoa(first+local), strconv.Itoa(total)
	return variables{
		"RANK": rank, "WORLD_SIZE": world, "ROLE_RANK": rank, "ROLE_WORLD_SIZE": world,
		"LOCAL_RANK": strconv.Itoa(local), "LOCAL_WORLD_SIZE": strconv.Itoa(len(m.Grant.GPUs)),
		"GROUP_RANK": strconv.Itoa(m.position()), "GROUP_WORLD_SIZE": strconv.Itoa(len(m.Job.Members)),
		// With this, Lightning checks its devices and num_nodes against the world's size.
		"TORCHELASTIC_RUN_ID": m.rendezvousID(),
	}
}
