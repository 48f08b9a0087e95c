//go:build linux

package local

import (
	"context"
	"fmt"
	"os"

	"github.com/muster/muster/client"
	"github.com/muster/muster/client/host"
	"github.com/muster/muster/client/simulated"
	"github.com/muster/muster/structs/fleet"
)

// Nodes are the machines of one client.
type Nodes struct {
	Machines []client.Machine
	real     *host.Machine
}

// OpenNodes returns the nodes that the file at simulate lists, or without one this
// machine.
func OpenNodes(ctx context.Context, config host.Config, simulate string) (*Nodes, error) {
	if simulate == "" {
		machine, err := host.Open(ctx, config)
		if err != nil {
			return nil, err
		}
		return &Nodes{[]client.Machine{machine}, machine}, nil
	}
	file, err := os.Open(simulate)
	if err != nil {
		return nil, fmt.Errorf("--simulate: %w", err)
	}
	defer file.Close()
	profiles, err := fleet.ReadNodes(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", simulate, err)
	}
	nodes := &Nodes{}
	for _, profile := range profiles {
		nodes.Machines = append(nodes.Machines, simulated.NewMachine(profile))
	}
	return nodes, nil
}

// Close lets go of this machine. See [host.Machine.Close] for what becomes of its tasks.
func (n *Nodes) Close() error {
	if n.real == nil {
		return nil
	}
	return n.real.Close()
}
