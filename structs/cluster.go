package structs

// Cluster holds the settings that were fixed when the cluster was made.
type Cluster struct {
	Epoch Epoch
	// NodeLease is how long a node may run batch tasks without hearing from a
	// leader.
	NodeLease      Duration
	AllowSimulated bool
}

// The node lease. Below the minimum, an ordinary election would pause every task.
const (
	DefaultNodeLease = 60 * Second
	MinNodeLease     = Second
)

// MaxUnfinishedJobs bounds the servers' memory.
const MaxUnfinishedJobs = 2_000_000
