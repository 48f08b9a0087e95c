package nodeenv

import (
	"context"
	"strings"

	"github.com/muster/muster/structs"
)

// findIntel lists the cards that have a render node. DRM tells little more, so
// their names and memory come from OpenCL, where it is installed.
func (s survey) findIntel(_ context.Context, cards []card) findings {
	var found findings
	for _, c := range cards {
		folder := s.root.pciDevice(c.address)
		if c.driver != "i915" && c.driver != "xe" {
			continue
		}
		d := device{
			GPU:        structs.GPU{ID: addressID(structs.Intel, c.address), Vendor: structs.Intel, Model: c.model(), NUMA: structs.NoNUMA, PCI: c.address},
			Access:     Access{Files: drmFiles(folder)},
			integrated: c.onChip(),
		}
		// A dump may have left the DRM folder out.
		if len(folder.numbered("drm", "renderD")) > 0 || !s.root.live() {
			found.devices = append(found.devices, d)
		}
	}
	return found
}

// onChip reports whether an Intel GPU is part of the CPU, which always has it in
// the same slot.
func (c card) onChip() bool { return strings.HasPrefix(c.address, "0000:00:02.") }
