package fit

import (
	"slices"
	"strconv"

	"github.com/muster/muster/structs"
)

// nameAttribute is the one attribute that is not a fact about hardware.
const nameAttribute = "name"

var nodeAttributes = map[string]func(*structs.Node) string{
	nameAttribute: func(n *structs.Node) string { return n.Name },
	"rdma":        func(n *structs.Node) string { return strconv.FormatBool(len(n.Hardware.RDMA) > 0) },
	"smt":         func(n *structs.Node) string { return strconv.FormatBool(hasSMT(&n.Hardware)) },
	"sockets":     func(n *structs.Node) string { return strconv.Itoa(countSockets(&n.Hardware)) },
	"numa_nodes":  func(n *structs.Node) string { return strconv.Itoa(len(n.Hardware.NUMA)) },
}

var gpuAttributes = map[string]func(*structs.GPU) string{
	"vendor":         func(g *structs.GPU) string { return string(g.Vendor) },
	"capability":     func(g *structs.GPU) string { return g.Capability },
	"opencl_version": func(g *structs.GPU) string { return g.OpenCLVersion },
	"driver":         func(g *structs.GPU) string { return g.Driver },
	"mig":            func(g *structs.GPU) string { return strconv.FormatBool(g.Parent != "") },
	"compute_units": func(g *structs.GPU) string {
		if g.ComputeUnits == 0 {
			return "" // unknown, which is not less than anything
		}
		return strconv.Itoa(g.ComputeUnits)
	},
}

func hasSMT(hardware *structs.Hardware) bool { return len(hardware.Cores) < hardware.CPUs.Len() }

func countSockets(hardware *structs.Hardware) int {
	sockets := map[int]bool{}
	for _, core := range hardware.Cores {
		sockets[core.Socket] = true
	}
	return len(sockets)
}

// NodeSpecific reports whether the shape reads this node's name or one of its
// labels. Nodes of which it is false can share a [Match] if they have the same
// Owner and alike hardware.
func (s *Shape) NodeSpecific(node *structs.Node) bool {
	return slices.ContainsFunc(s.Require, func(r structs.Requirement) bool {
		_, labelled := node.Labels[r.Name]
		return labelled || r.Name == nameAttribute
	})
}

// required tests the shape's requirements, and returns the GPUs that meet all of
// those that are about GPUs. A label hides an attribute of the same name.
func (s *Shape) required(node *structs.Node) (gpus mask, met bool) {
	gpus = bit(len(node.Hardware.GPUs)) - 1
	for _, requirement := range s.Require {
		value, labelled := node.Labels[requirement.Name]
		if attribute := gpuAttributes[requirement.Name]; attribute != nil && !labelled {
			for i := range gpus.all() {
				if !requirement.Match(attribute(&node.Hardware.GPUs[i])) {
					gpus &^= bit(i)
				}
			}
			if gpus == 0 {
				return 0, false
			}
			continue
		}
		if attribute := nodeAttributes[requirement.Name]; attribute != nil && !labelled {
			value = attribute(node)
		}
		if !requirement.Match(value) {
			return 0, false
		}
	}
	return gpus, true
}
