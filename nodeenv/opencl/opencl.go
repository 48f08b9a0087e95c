// Package opencl lists the devices of OpenCL drivers. It loads them into the
// calling process, so [List] is for use within a probe. Without cgo it has only
// its types.
package opencl

import "github.com/muster/muster/structs"

// Device is a GPU, an accelerator or a CPU. What its driver does not tell is zero.
type Device struct {
	Platform string
	Index    int // among the platform's devices
	CPU      bool

	Name, Vendor string
	VendorID     int64  // its PCI vendor's, if it has one
	UUID         string // "5d1f0c2e-…"
	PCI          string

	Version      string // of OpenCL: "3.0"
	Driver       string
	Memory       structs.Bytes
	ComputeUnits int
}
