//go:build cgo && linux

package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/structs"
)

var pathScores = map[nvml.GpuTopologyLevel]structs.LinkScore{
	nvml.TOPOLOGY_INTERNAL:   structs.LinkSameBoard,
	nvml.TOPOLOGY_SINGLE:     structs.LinkOneSwitch,
	nvml.TOPOLOGY_MULTIPLE:   structs.LinkSwitches,
	nvml.TOPOLOGY_HOSTBRIDGE: structs.LinkHostBridge,
	nvml.TOPOLOGY_NODE:       structs.LinkSameSocket,
	nvml.TOPOLOGY_SYSTEM:     structs.LinkCrossSocket,
}

// library is NVML once it has started.
type library struct{ nvml.Interface }

// has guards the calls that older drivers lack, where they would end the process.
func (l library) has(function string) bool { return l.Extensions().LookupSymbol(function) == nil }

// List describes every card. One that cannot be read does not hide the others.
func List(api nvml.Interface) (Inventory, error) {
	switch status := api.Init(); status {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return Inventory{NoLibrary: true}, nil
	default:
		return Inventory{}, status
	}
	lib := library{api}
	count, status := lib.DeviceGetCount()
	if status != nvml.SUCCESS {
		return Inventory{}, status
	}
	var inventory Inventory
	var handles []nvml.Device
	for index := range count {
		var card Card
		handle, status := lib.DeviceGetHandleByIndex(index)
		if status == nvml.SUCCESS {
			card, status = lib.describe(handle)
		}
		if status != nvml.SUCCESS {
			inventory.Unreadable = append(inventory.Unreadable, fmt.Sprintf("its GPU %d: %v", index, status))
			continue
		}
		inventory.Cards, handles = append(inventory.Cards, card), append(handles, handle)
	}
	lib.connect(inventory.Cards, handles)
	return inventory, nil
}

// describe needs a card's identity. Any other answer may be Not Supported, as the
// size of memory is where the GPU shares the machine's.
func (l library) describe(handle nvml.Device) (Card, nvml.Return) {
	gpu, status := identify(handle)
	if status != nvml.SUCCESS {
		return Card{}, status
	}
	pci, status := handle.GetPciInfo()
	if status != nvml.SUCCESS {
		return Card{}, status
	}
	card := Card{GPU: gpu, Minor: -1, Paths: map[string]structs.LinkScore{}, NVLinks: map[string]int{}}
	card.PCI = address(pci)
	card.Driver, _ = l.SystemGetDriverVersion()
	if minor, status := handle.GetMinorNumber(); status == nvml.SUCCESS {
		card.Minor = minor
	}
	if major, minor, status := handle.GetCudaComputeCapability(); status == nvml.SUCCESS {
		card.Capability = fmt.Sprintf("%d.%d", major, minor)
	}
	mode, _ := handle.GetComputeMode()
	card.Prohibited = mode == nvml.COMPUTEMODE_PROHIBITED
	if l.has("nvmlDeviceGetMigMode") {
		current, _, status := handle.GetMigMode()
		card.MIG = status == nvml.SUCCESS && current == nvml.DEVICE_MIG_ENABLE
	}
	if card.MIG {
		card.Instances = instances(handle, card.GPU)
	}
	return card, nvml.SUCCESS
}

// identify reads what cards and MIG devices have in common.
func identify(handle nvml.Device) (structs.GPU, nvml.Return) {
	uuid, status := handle.GetUUID()
	if status != nvml.SUCCESS {
		return structs.GPU{}, status
	}
	gpu := structs.GPU{ID: structs.GPUID(uuid), Vendor: structs.NVIDIA}
	gpu.Model, _ = handle.GetName()
	if memory, status := handle.GetMemoryInfo(); status == nvml.SUCCESS {
		gpu.Memory = structs.Bytes(memory.Total)
	}
	return gpu, nvml.SUCCESS
}

// address spells a bus id as sysfs does. NVML's own text has capitals, and eight
// digits for the domain.
func address(pci nvml.PciInfo) string {
	var text []byte
	for _, c := range pci.BusId {
		text = append(text, byte(c))
	}
	var domain, bus, device, function int
	if _, err := fmt.Sscanf(string(text), "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// migHandles returns a card's MIG devices, whose indexes may have gaps.
func migHandles(card nvml.Device) []nvml.Device {
	var handles []nvml.Device
	most, _ := card.GetMaxMigDeviceCount()
	for index := range most {
		if handle, status := card.GetMigDeviceHandleByIndex(index); status == nvml.SUCCESS {
			handles = append(handles, handle)
		}
	}
	return handles
}

func instances(handle nvml.Device, card structs.GPU) []Instance {
	var found []Instance
	sharing := map[int]structs.Bytes{}
	for _, mig := range migHandles(handle) {
		gpu, identified := identify(mig)
		gpuInstance, placed := mig.GetGpuInstanceId()
		computeInstance, numbered := mig.GetComputeInstanceId()
		if identified != nvml.SUCCESS || placed != nvml.SUCCESS || numbered != nvml.SUCCESS {
			continue
		}
		gpu.Parent, gpu.PCI, gpu.Driver, gpu.Capability = card.ID, card.PCI, card.Driver, card.Capability
		attributes, _ := mig.GetAttributes()
		gpu.ComputeUnits = int(attributes.MultiprocessorCount)
		found = append(found, Instance{gpu, gpuInstance, computeInstance})
		sharing[gpuInstance]++
	}
	for i := range found { // each compute instance reports all its GPU instance's memory
		found[i].Memory /= sharing[found[i].GPUInstance]
	}
	return found
}

// connect finds the paths and links between cards.
func (l library) connect(cards []Card, handles []nvml.Device) {
	switched := make([]int, len(cards))
	for i := range cards {
		switched[i] = l.countLinks(handles[i], cards[i].NVLinks)
	}
	for i, card := range cards {
		for j, peer := range cards {
			if i == j {
				continue
			}
			card.NVLinks[peer.PCI] += min(switched[i], switched[j])
			if level, status := handles[i].GetTopologyCommonAncestor(handles[j]); status == nvml.SUCCESS {
				card.Paths[peer.PCI] = pathScores[level]
			}
		}
	}
}

// countLinks counts a card's live NVLinks: those to a switch in its result, and
// the others in direct, by the address of their far end.
func (l library) countLinks(handle nvml.Device, direct map[string]int) (switched int) {
	knowsSwitches := l.has("nvmlDeviceGetNvLinkRemoteDeviceType")
	for link := range nvml.NVLINK_MAX_LINKS {
		if state, status := handle.GetNvLinkState(link); status != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		if knowsSwitches {
			if kind, status := handle.GetNvLinkRemoteDeviceType(link); status == nvml.SUCCESS && kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
				switched++
				continue
			}
		}
		if far, status := handle.GetNvLinkRemotePciInfo(link); status == nvml.SUCCESS {
			direct[address(far)]++
		}
	}
	return switched
}
