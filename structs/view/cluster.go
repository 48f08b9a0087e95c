package view

// Cluster is the state of the whole cluster.
type Cluster struct {
	Leader      string            `json:"leader"` // empty during an election
	Servers     []Server          `json:"servers"`
	Nodes       map[NodeState]int `json:"nodes"`
	Jobs        JobTotals         `json:"jobs"`
	Allocations AllocationTotals  `json:"allocations"`
}

// Server is one member of the quorum.
type Server struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
	Healthy bool   `json:"healthy"`
	Version string `json:"version"`
}

// JobTotals counts the unfinished jobs.
type JobTotals struct {
	Pending int `json:"pending"`
	Running int `json:"running"`
}

// AllocationTotals counts allocations that Raft has committed.
type AllocationTotals struct {
	Live        int    `json:"live"`
	PlacedTotal uint64 `json:"placed_total"`
}

// Check is the result of recounting every ledger on every server, and comparing
// their states at one Raft index.
type Check struct {
	OK       bool      `json:"ok"`
	Index    uint64    `json:"index"`
	Replicas []Replica `json:"replicas"`
}

// Replica is one server's part of a Check.
type Replica struct {
	Server   string   `json:"server"`
	Digest   string   `json:"digest"`
	Problems []string `json:"problems,omitempty"`
}
