package structs

import (
	"fmt"
	"path"
)

// Cluster holds the settings that were fixed when the cluster was made.
type Cluster struct {
	Epoch Epoch
	// NodeLease is how long a node may run batch tasks without hearing from a
	// leader.
	NodeLease      Duration
	AllowSimulated bool
	// Storage is a folder that all nodes share, for jobs' output; or empty.
	Storage string
}

// Output is the folder that all of a job's instances and attempts share, or empty if
// there is no storage. Clusters that share storage never share a folder.
func (c Cluster) Output(job *Job) string {
	if c.Storage == "" {
		return ""
	}
	return path.Join(c.Storage, job.User, fmt.Sprintf("%s-%d-%06x", job.Spec.Name, job.ID, c.Epoch&0xffffff))
}

// The node lease. Below the minimum, an ordinary election would pause every task.
const (
	DefaultNodeLease = 60 * Second
	MinNodeLease     = Second
)

// MaxUnfinishedJobs bounds the servers' memory.
const MaxUnfinishedJobs = 2_000_000
