package nodeenv

import (
	"log/slog"

	"github.com/muster/muster/structs"
)

// Monitor watches some GPUs' health and use. Its methods never wait for a driver,
// and are safe to call at the same time.
type Monitor struct{ faults chan structs.GPUFault }

// GPUUse is a recent measurement of one GPU. What its driver does not tell is zero.
type GPUUse struct {
	Utilization float64 // from 0 to 1
	Memory      structs.Bytes
	// Joules is a counter, so only the difference between two samples means
	// anything. It never falls.
	Joules float64
	// Processes is by pid, as the kernel's first pid namespace numbers them.
	Processes map[int]ProcessUse
}

// ProcessUse is one process's part in a [GPUUse].
type ProcessUse struct {
	Utilization float64 // from 0 to 1, of the whole GPU
	Memory      structs.Bytes
}

// Monitor starts to watch some of the machine's GPUs. With none it starts nothing.
func (m *Machine) Monitor(gpus []structs.GPU, logger *slog.Logger) *Monitor { return &Monitor{} }

// Faults delivers each GPU's first fault, and no other until [Monitor.Trust].
func (m *Monitor) Faults() <-chan structs.GPUFault { return m.faults }

// Trust forgets the faults of some GPUs. One that still holds is reported anew.
func (m *Monitor) Trust(gpus ...structs.GPUID) {}

// Sample returns the newest measurements, which are taken each second.
func (m *Monitor) Sample() map[structs.GPUID]GPUUse { return nil }

// Close stops watching, and waits until that is done.
func (m *Monitor) Close() {}
