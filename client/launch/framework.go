package launch

import (
	"fmt"
	"os"
	"path/filepath"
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
	// files go in its scratch folder, which defaults can name as ${MUSTER_SCRATCH}.
	files map[string]string
	// command, if set, runs in place of its task's.
	command []string
}

// frameworks has a row for each framework, whose function is in a file of its name.
var frameworks = map[structs.Framework]func(*member) (wiring, error){
	structs.PyTorch:    wirePyTorch,
	structs.TensorFlow: wireTensorFlow,
	structs.JAX:        wireJAX,
	structs.MPI:        wireMPI,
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

// settle puts the wiring in its task's scratch folder.
func (w *wiring) settle(own variables, user *account) error {
	for name, value := range w.defaults {
		w.defaults[name] = own.fill(value)
	}
	for name, text := range w.files {
		if err := user.As(func() error { return os.WriteFile(filepath.Join(own["MUSTER_SCRATCH"], name), []byte(text), 0o600) }); err != nil {
			return fmt.Errorf("writing its %s: %w", name, err)
		}
	}
	return nil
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
