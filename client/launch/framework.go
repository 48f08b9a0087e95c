package launch

import (
	"slices"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

// wiring is what tells one member's processes about the rest of their gang.
type wiring struct {
	// defaults are for all of its processes, and give way to the user's variables.
	defaults variables
	// ranks has, for launch = "gpu", what each process gets on top of all else.
	ranks []variables
	// processes is how many will share its CPUs, if that is more than one.
	processes int
}

// frameworks has a row for each framework, whose function is in a file of its name.
var frameworks = map[structs.Framework]func(*member) (wiring, error){
	structs.PyTorch:    wirePyTorch,
	structs.TensorFlow: wireTensorFlow,
	structs.JAX:        wireJAX,
}

// member is an instance of a gang that is about to start.
type member struct {
	*agent.Launch
	node *Node
}

func (n *Node) wire(launch *agent.Launch) (w wiring, err error) {
	spec := launch.Job.Spec
	if !spec.IsMember(launch.Task) {
		return w, nil
	}
	w.defaults = variables{}
	if wire := frameworks[spec.Framework]; wire != nil {
		if w, err = wire(&member{launch, n}); err != nil {
			return w, err
		}
	}
	// Left alone, NCCL guesses an interface, and Gloo looks up the machine's name.
	if n.Interface != "" {
		w.defaults["NCCL_SOCKET_IFNAME"], w.defaults["GLOO_SOCKET_IFNAME"] = "="+n.Interface, n.Interface
	}
	return w, nil
}

// position is the member's place among those that started this round. One that joins
// an elastic gang later may have none.
func (m *member) position() int {
	return slices.IndexFunc(m.Job.Members, func(other structs.Member) bool { return other.Task == m.Task && other.Index == m.Index })
}

// countRanks numbers a gang's ranks in the order of its members, given how many each
// has. It returns this member's first, and the number in all.
func (m *member) countRanks(ranksOf func(*structs.Member) int) (first, total int) {
	position := m.position()
	for i := range m.Job.Members {
		if i == position {
			first = total
		}
		total += ranksOf(&m.Job.Members[i])
	}
	return first, total
}

func (m *member) rankPerGPU() bool { return m.TaskSpec().Launch == structs.LaunchGPU }

// gangEndpoint is where another member's ranks can be met.
func (m *member) gangEndpoint(other *structs.Member) string {
	return endpoint(m.Job.Spec, other, structs.GangPort)
}
