package structs

// Gang is the state that a gang's members share. The gang waits, runs, and if a
// member fails it collapses: the rest are stopped, and when all have gone it fails or
// waits again, as one.
type Gang struct {
	Round    int // how often it has started
	Failures int // rounds that spent a retry
	// Since is the lowest id that an allocation of this round can have.
	Since AllocID
	// Members is those that started this round, in order of task and index. It is
	// empty while the gang waits.
	Members []Member

	Collapsing bool
	// Cause is why this round is collapsing, or while it waits why the last one did.
	Cause *Failure
}

// Waits reports whether the gang wants a place as a whole.
func (g *Gang) Waits() bool { return len(g.Members) == 0 }

// Member is where one instance can be reached.
type Member struct {
	Task, Index int
	Address     string
	Ports       []int // in the order of its task's PortNames
	GPUs        int
}

// NewMember describes an allocation to the rest of its job.
func NewMember(alloc *Allocation, node *Node) Member {
	return Member{Task: alloc.Task, Index: alloc.Index, Address: node.Address, Ports: alloc.Grant.Ports, GPUs: len(alloc.Grant.GPUs)}
}

// GangPort names the port that every member of a gang is given, for its ranks to
// meet on.
const GangPort = "gang"

// MPIHostFormat names a member to mpirun, by its task's position and its index. An
// address would not do, since members may share one.
const MPIHostFormat = "muster-%d-%d"
