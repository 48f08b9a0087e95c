package structs

// GPUID is a GPU's lasting identity: its UUID where it has one. Indexes and
// minor numbers can change with a reboot.
type GPUID string

// Vendor is who made a GPU, in lower case. It decides how the GPU is shown to a
// task. Devices that only OpenCL lists may have other values than these.
type Vendor string

// The vendors whose drivers Muster reads.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
	Intel  Vendor = "intel"
)

// GPU is one accelerator that can be given to a task: a card, a MIG instance or
// a partition. What could not be discovered is zero.
type GPU struct {
	ID     GPUID
	Vendor Vendor
	Model  string
	Memory Bytes
	NUMA   NUMAID
	PCI    string // as sysfs spells it: "0000:3b:00.0"
	// Links scores the path to each of Hardware.GPUs in order. Empty if unknown.
	Links []LinkScore

	Driver        string // its version
	Capability    string // NVIDIA's compute capability, "9.0", or AMD's target, "gfx942"
	OpenCLVersion string // "3.0"
	ComputeUnits  int
	Parent        GPUID // the card that a MIG instance is part of
}

// LinkScore rates the path between two GPUs. Higher is faster, and the scores of
// a set's pairs add up.
type LinkScore int

// The PCI paths, slowest first, and what each direct link adds to them.
const (
	LinkCrossSocket LinkScore = 10
	LinkSameSocket  LinkScore = 20
	LinkHostBridge  LinkScore = 30
	LinkSwitches    LinkScore = 40
	LinkOneSwitch   LinkScore = 50
	LinkSameBoard   LinkScore = 60
	LinkDirect      LinkScore = 100 // one NVLink or XGMI link
)

// GPUFault is evidence that a GPU's hardware cannot be trusted.
type GPUFault struct {
	GPU      GPUID
	Evidence string
	At       Time
}
