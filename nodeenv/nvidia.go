package nodeenv

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/structs"
)

const (
	nvidiaFolder = "/proc/driver/nvidia"
	nvidiaMajor  = 195
	controlMinor = 255
	modesetMinor = 254
)

var (
	nvidiaUUID    = regexp.MustCompile(`^GPU-[0-9a-f-]{36}$`) // a card that was never opened has question marks
	nvidiaVersion = regexp.MustCompile(`\b\d{3,}\.\d+(\.\d+)?\b`)
)

// findNVIDIA takes NVML's word where there is NVML, and otherwise the kernel's.
func (s survey) findNVIDIA(ctx context.Context, cards []card) findings {
	var found findings
	listed := s.nvidiaFromFiles(cards)
	// A sandbox or WSL may have NVML, but none of the driver's files in sys and proc.
	if len(listed) == 0 && !s.root.has("/dev/nvidiactl") && !s.root.has("/dev/dxg") {
		return found
	}
	for _, c := range listed {
		found.files = append(found.files, s.nvidiaCardFiles(c)...)
	}
	found.files = append(found.files, s.nvidiaSharedFiles()...)

	inventory := nvidia.Inventory{NoLibrary: true}
	if s.drivers.listNVIDIA != nil {
		var err error
		if inventory, err = s.drivers.listNVIDIA.Ask(ctx, struct{}{}, s.drivers.patience); err != nil {
			found.abandon(cards, serious("see that `nvidia-smi` works; after an upgrade of the driver, reboot", "no NVIDIA GPU is offered, because NVML failed: %v", err))
			return found
		}
	}
	for _, cause := range inventory.Unreadable {
		found.abandon(cards, serious("look for an Xid in `dmesg`, then reset the GPU or reboot", "NVML cannot read %s, so that is not offered", cause))
	}
	if !inventory.NoLibrary {
		listed = inventory.Cards
	} else if s.root.live() && len(listed) > 0 {
		found.problems = append(found.problems, serious("install libnvidia-ml.so.1, and use a muster that was built with cgo",
			"without NVML, the memory, links, errors and use of NVIDIA GPUs are unknown"))
	}
	slices.SortFunc(listed, func(a, b nvidia.Card) int { return cmp.Compare(a.PCI, b.PCI) })
	if s.root.live() && len(listed) > 0 {
		found.problems = append(found.problems, s.prepareNVIDIA(ctx, listed)...)
	}
	for _, c := range listed {
		s.addNVIDIA(&found, c, listed, !inventory.NoLibrary)
	}
	return found
}

// addNVIDIA adds a card, or its MIG instances.
func (s survey) addNVIDIA(found *findings, c nvidia.Card, all []nvidia.Card, viaNVML bool) {
	d := device{GPU: c.GPU, viaNVML: viaNVML, paths: c.Paths, direct: map[structs.GPUID]int{}}
	d.NUMA = structs.NoNUMA
	if c.Minor >= 0 {
		d.Files, d.Shared = s.nvidiaCardFiles(c), s.nvidiaSharedFiles()
	}
	switch {
	case c.Prohibited:
		found.withhold(c.PCI, serious("run `nvidia-smi --id="+c.PCI+" --compute-mode=DEFAULT`", "%s at %s is not offered, because its compute mode prohibits all use", c.Model, c.PCI))
	case c.MIG && len(c.Instances) == 0:
		found.withhold(c.PCI, serious("make instances with `nvidia-smi mig`, or turn MIG off; only NVML can list them",
			"%s at %s is not offered, because it is in MIG mode and no instance was found", c.Model, c.PCI))
	case c.MIG:
		for _, instance := range c.Instances {
			part := device{GPU: instance.GPU, viaNVML: true, paths: c.Paths}
			part.NUMA = structs.NoNUMA
			part.Access = Access{Files: slices.Concat(d.Files, s.migFiles(c.Minor, instance)), Shared: d.Shared, UUID: string(instance.ID)}
			found.devices = append(found.devices, part)
		}
	default:
		if c.ID != addressID(structs.NVIDIA, c.PCI) {
			d.UUID = string(c.ID)
		}
		for _, peer := range all {
			d.direct[peer.ID] = c.NVLinks[peer.PCI]
		}
		found.devices = append(found.devices, d)
	}
}

// nvidiaFromFiles lists the cards that the kernel's driver holds.
func (s survey) nvidiaFromFiles(cards []card) []nvidia.Card {
	addresses := s.root.names(nvidiaFolder + "/gpus")
	for _, c := range cards {
		if c.driver == "nvidia" && !slices.Contains(addresses, c.address) {
			addresses = append(addresses, c.address)
		}
	}
	var listed []nvidia.Card
	for _, address := range addresses {
		facts := s.root.table(nvidiaFolder+"/gpus/"+address+"/information", ":")
		if facts["GPU Excluded"] == "Yes" {
			continue
		}
		c := nvidia.Card{Minor: -1, GPU: structs.GPU{
			ID: addressID(structs.NVIDIA, address), Vendor: structs.NVIDIA, Model: facts["Model"], PCI: address,
			Driver: cmp.Or(s.root.text("/sys/module/nvidia/version"), nvidiaVersion.FindString(s.root.text(nvidiaFolder+"/version"))),
		}}
		if uuid := facts["GPU UUID"]; nvidiaUUID.MatchString(uuid) {
			c.ID = structs.GPUID(uuid)
		}
		if minor, err := strconv.Atoi(facts["Device Minor"]); err == nil {
			c.Minor = minor
			c.MIG = len(s.root.numbered(fmt.Sprintf("%s/capabilities/gpu%d/mig", nvidiaFolder, minor), "gi")) > 0
		}
		if c.Model == "" || c.Model == "Unknown" {
			c.Model = "NVIDIA GPU"
			if i := slices.IndexFunc(cards, func(c card) bool { return c.address == address }); i >= 0 {
				c.Model = cards[i].model()
			}
		}
		listed = append(listed, c)
	}
	return listed
}

func (s survey) nvidiaCardFiles(c nvidia.Card) []DeviceFile {
	if c.Minor < 0 {
		return nil
	}
	return append([]DeviceFile{{"/dev/nvidia" + strconv.Itoa(c.Minor), nvidiaMajor, c.Minor}}, drmFiles(s.root.pciDevice(c.PCI))...)
}

func (s survey) nvidiaSharedFiles() []DeviceFile {
	return slices.Concat(
		[]DeviceFile{{"/dev/nvidiactl", nvidiaMajor, controlMinor}, {"/dev/nvidia-modeset", nvidiaMajor, modesetMinor}},
		s.root.driverFile("nvidia-uvm", "/dev/nvidia-uvm", 0),
		s.root.driverFile("nvidia-uvm", "/dev/nvidia-uvm-tools", 1),
	)
}

// migFiles returns the two capabilities that open a MIG instance.
func (s survey) migFiles(cardMinor int, instance nvidia.Instance) []DeviceFile {
	minors := s.root.table("/proc/driver/nvidia-caps/mig-minors", " ")
	outer := fmt.Sprintf("gpu%d/gi%d", cardMinor, instance.GPUInstance)
	var files []DeviceFile
	for _, capability := range []string{outer, fmt.Sprintf("%s/ci%d", outer, instance.ComputeInstance)} {
		if minor, err := strconv.Atoi(minors[capability+"/access"]); err == nil {
			files = append(files, s.root.driverFile("nvidia-caps", "/dev/nvidia-caps/nvidia-cap"+strconv.Itoa(minor), minor)...)
		}
	}
	return files
}

// prepareNVIDIA makes the device files that are missing after a boot. CUDA would
// do so itself, through the same setuid program, but a task's device rules are fixed before it starts.
func (s survey) prepareNVIDIA(ctx context.Context, cards []nvidia.Card) []Problem {
	if cards[0].Minor < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.drivers.patience)
	defer cancel()
	create := func(path string, arguments ...string) {
		if !s.root.has(path) {
			_ = exec.CommandContext(ctx, "nvidia-modprobe", arguments...).Run() // what counts is whether the file exists
		}
	}
	for _, c := range cards {
		create("/dev/nvidia"+strconv.Itoa(c.Minor), "-c", strconv.Itoa(c.Minor))
	}
	create("/dev/nvidiactl", "-c", strconv.Itoa(controlMinor))
	create("/dev/nvidia-uvm", "-u", "-c", "0")
	if s.root.has("/dev/nvidia-uvm") {
		return nil
	}
	return []Problem{serious("install nvidia-modprobe, or run any CUDA program as root once after each boot", "CUDA will fail in tasks, because /dev/nvidia-uvm is missing")}
}

// nvidiaMemoryNodes returns the NUMA nodes that are GPUs' own memory.
func (t tree) nvidiaMemoryNodes() []structs.NUMAID {
	var nodes []structs.NUMAID
	for _, address := range t.names(nvidiaFolder + "/gpus") {
		status := t.table(nvidiaFolder+"/gpus/"+address+"/numa_status", ":")
		if id, err := strconv.Atoi(status["Node"]); err == nil && !strings.HasPrefix(status["Status"], "disabled") {
			nodes = append(nodes, structs.NUMAID(id))
		}
	}
	return nodes
}
