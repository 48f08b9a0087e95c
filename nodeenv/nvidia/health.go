//go:build cgo && linux

package nvidia

import (
	"encoding/binary"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// hardwareXids are those after which NVIDIA's catalogue asks for a reset, a reboot
// or a repair (https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html).
// The rest are an application's doing, or harmless, or like 144 to 150 are fatal
// only when the driver goes on to ask for a recovery action.
var hardwareXids = map[uint64]string{
	46:  "the GPU stopped processing",
	48:  "double-bit ECC error",
	54:  "auxiliary power is not connected",
	62:  "an internal microcontroller halted",
	64:  "a memory row could not be remapped",
	74:  "NVLink error",
	79:  "the GPU has fallen off the bus",
	95:  "uncontained memory error",
	109: "a context switch timed out",
	110: "security fault",
	119: "the GPU's system processor timed out",
	120: "the GPU's system processor failed",
	136: "a link could not be trained",
	140: "unrecovered ECC error",
	143: "the GPU could not be initialised",
	151: "key rotation failed",
	155: "NVLink error",
	156: "a part of the GPU was retired",
	158: "fatal timeout",
}

var recoveryActions = map[nvml.DeviceGpuRecoveryAction]string{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:       "a reset of the GPU",
	nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET: "a reset of the GPU",
	nvml.GPU_RECOVERY_ACTION_BUS_RESET:       "a reset of the GPU's bus",
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:     "a reboot",
	nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:   "a reboot",
}

// eventFault returns the evidence if an event shows a fault of the hardware.
func eventFault(event nvml.EventData) string {
	if meaning, found := hardwareXids[event.EventData]; found && event.EventType == nvml.EventTypeXidCriticalError {
		return fmt.Sprintf("Xid %d: %s", event.EventData, meaning)
	}
	return ""
}

// statusFault returns the evidence if a call failed because of the GPU, and not
// for want of support or permission.
func statusFault(status nvml.Return) string {
	switch status {
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND, nvml.ERROR_RESET_REQUIRED, nvml.ERROR_INSUFFICIENT_POWER, nvml.ERROR_IRQ_ISSUE:
		return fmt.Sprintf("NVML says: %v", status)
	default:
		return ""
	}
}

// standingFault returns the evidence of a fault that lasts until the card is reset
// or replaced.
func (l library) standingFault(card nvml.Device) string {
	count, status := card.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	if fault := statusFault(status); fault != "" {
		return fault
	}
	if status == nvml.SUCCESS && count > 0 {
		return fmt.Sprintf("uncorrectable ECC errors since the last reset: %d", count)
	}
	if l.has("nvmlDeviceGetRemappedRows") {
		if _, _, _, failed, status := card.GetRemappedRows(); status == nvml.SUCCESS && failed {
			return "a memory row could not be remapped"
		}
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if card.GetFieldValues(fields) == nvml.SUCCESS && nvml.Return(fields[0].NvmlReturn) == nvml.SUCCESS {
		if action, found := recoveryActions[nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(fields[0].Value[:]))]; found {
			return "the driver asks for " + action
		}
	}
	return ""
}
