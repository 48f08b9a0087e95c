package fit

import (
	"slices"

	"github.com/muster/muster/structs"
)

// portsFree reports whether the fixed ports are free, and the node's range has
// enough others.
func (s *Shape) portsFree(l *structs.Ledger) bool {
	offered := l.Node.Ports
	spare := offered.Last - offered.First + 1
	for _, held := range l.Ports {
		spare -= max(0, min(held.Last, offered.Last)-max(held.First, offered.First)+1)
	}
	for _, port := range s.Ports {
		if port != 0 && l.Ports.Contains(port) {
			return false
		}
		if port == 0 || offered.First <= port && port <= offered.Last {
			spare--
		}
	}
	return spare >= 0
}

// pickPorts gives each port that is not fixed the lowest free number.
func (s *Shape) pickPorts(l *structs.Ledger) []int {
	ports := slices.Clone(s.Ports)
	next, held := l.Node.Ports.First, l.Ports
	for i := range ports {
		for ports[i] == 0 {
			if len(held) > 0 && held[0].First <= next {
				next, held = max(next, held[0].Last+1), held[1:]
				continue
			}
			if !slices.Contains(s.Ports, next) {
				ports[i] = next
			}
			next++
		}
	}
	return ports
}
