package fit

// Refusal is why a shape does not fit on a node.
type Refusal uint8

// Fits is the absence of a refusal. Those from OtherAccount to TooLittleMemory
// come from [Shape.Match], and hold even when the node is empty.
const (
	Fits Refusal = iota

	OtherAccount
	RequireUnmet
	TooFewGPUs
	WrongGPUs
	TooFewCPUs
	TooLittleMemory

	HeldExclusively
	NotEmpty
	NoFreeGPUs
	NoFreeCPUs
	NoFreeMemory
	NoFreePorts
	SplitAcrossNUMA

	// Refusals is the length of an array that counts nodes by refusal.
	Refusals = iota
)

var refusals = [Refusals]string{
	Fits:            "have room",
	OtherAccount:    "run only another account's work",
	RequireUnmet:    "do not meet its require",
	TooFewGPUs:      "have too few GPUs",
	WrongGPUs:       "have too few GPUs of the right kind",
	TooFewCPUs:      "have too few CPUs",
	TooLittleMemory: "have too little memory",
	HeldExclusively: "are held by an exclusive task",
	NotEmpty:        "are not empty",
	NoFreeGPUs:      "lack free GPUs",
	NoFreeCPUs:      "lack free CPUs",
	NoFreeMemory:    "lack free memory",
	NoFreePorts:     "lack free ports",
	SplitAcrossNUMA: "have the resources split across NUMA nodes",
}

// String completes a sentence that begins "40 nodes".
func (r Refusal) String() string { return refusals[r] }
