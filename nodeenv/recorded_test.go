//go:build cgo && linux

package nodeenv

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	nvmock "github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

func readData(t *testing.T, name string) string {
	text, err := os.ReadFile(testenv.Data(t, name))
	must(t, err)
	return string(text)
}

// A recording has NVML's answers, by the name of the call.
type recording map[string]struct {
	Value  json.RawMessage
	Return string
}

func replay[T any](r recording, call string) (value T, status nvml.Return) {
	_ = json.Unmarshal(r[call].Value, &value) // a call that failed has none
	return value, map[string]nvml.Return{"Success": nvml.SUCCESS, "Not Found": nvml.ERROR_NOT_FOUND, "Not Supported": nvml.ERROR_NOT_SUPPORTED}[r[call].Return]
}

func (r recording) library(t *testing.T) nvml.Interface {
	server := newMock(tree(t.TempDir()))
	server.Devices = server.Devices[:1]
	server.DriverVersion, _ = replay[string](r, "SystemGetDriverVersion")
	card := server.Devices[0].(*nvmock.Device)
	address, _ := replay[string](r, "GetPciInfo.BusId")
	card.PciBusID = address[4:]
	card.GetUUIDFunc = func() (string, nvml.Return) { return replay[string](r, "GetUUID") }
	card.GetNameFunc = func() (string, nvml.Return) { return replay[string](r, "GetName") }
	card.GetMinorNumberFunc = func() (int, nvml.Return) { return replay[int](r, "GetMinorNumber") }
	card.GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return replay[nvml.Memory](r, "GetMemoryInfo") }
	card.GetComputeModeFunc = func() (nvml.ComputeMode, nvml.Return) { return replay[nvml.ComputeMode](r, "GetComputeMode") }
	card.GetNvLinkStateFunc = func(int) (nvml.EnableState, nvml.Return) { return replay[nvml.EnableState](r, "GetNvLinkState(0)") }
	card.GetUtilizationRatesFunc = func() (nvml.Utilization, nvml.Return) { return replay[nvml.Utilization](r, "GetUtilizationRates") }
	card.GetTotalEnergyConsumptionFunc = func() (uint64, nvml.Return) { return replay[uint64](r, "GetTotalEnergyConsumption") }
	card.GetCudaComputeCapabilityFunc = func() (int, int, nvml.Return) {
		version, status := replay[[2]int](r, "GetCudaComputeCapability")
		return version[0], version[1], status
	}
	card.GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) {
		return replay[uint64](r, "GetTotalEccErrors(uncorrected,volatile)")
	}
	card.GetComputeRunningProcessesFunc = func() ([]nvml.ProcessInfo, nvml.Return) {
		return replay[[]nvml.ProcessInfo](r, "GetComputeRunningProcesses")
	}
	card.GetProcessUtilizationFunc = func(uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) {
		return replay[[]nvml.ProcessUtilizationSample](r, "GetProcessUtilization")
	}
	return server
}

func TestRecordedH100(t *testing.T) {
	var recordings map[string]recording
	must(t, json.Unmarshal([]byte(readData(t, "gpus/h100-nvml.json")), &recordings))
	gpu := structs.GPU{
		ID: "GPU-00000000-1111-2222-3333-444444444444", Vendor: structs.NVIDIA, Model: "NVIDIA H100 80GB HBM3",
		Memory: 81559 * structs.MiB, PCI: "0000:00:06.0", Driver: "580.178.04", Capability: "9.0",
	}
	for state, want := range map[string]nvidia.Report{
		"idle": {GPU: gpu.ID, Joules: 1982.318},
		"busy": {GPU: gpu.ID, Joules: 4605.698, Utilization: 0.98, Processes: map[int]ProcessUse{715: {Utilization: 0.91, Memory: 966 * structs.MiB}}},
	} {
		library := recordings[state].library(t)
		inventory, err := nvidia.List(library)
		must(t, err)
		same(t, state+" inventory", inventory, nvidia.Inventory{Cards: []nvidia.Card{{GPU: gpu}}})

		ctx, stop := context.WithCancel(t.Context())
		must(t, nvidia.Watch(ctx, library, nvidia.Watchlist{GPUs: []structs.GPU{gpu}, Interval: time.Millisecond}, func(got nvidia.Report) {
			same(t, state+" report", got, want)
			stop()
		}))
		stop()
	}
}

// A link leads from a card to the card with this index, or to a switch.
const toSwitch = -1

// linkScores discovers mock cards that have these links and these PCI paths.
func linkScores(t *testing.T, links [][]int, level func(a, b int) nvml.GpuTopologyLevel) [][]structs.LinkScore {
	server := dgxa100.New()
	server.Devices = nil
	address := func(index int) string { return fmt.Sprintf("0000:%02x:00.0", index+10) }
	for i, own := range links {
		card := dgxa100.NewDevice(i)
		answerNothing(&card.Device)
		card.GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return pciInfo(address(i)), nvml.SUCCESS }
		card.GetNvLinkRemotePciInfoFunc = func(link int) (nvml.PciInfo, nvml.Return) { return pciInfo(address(own[link])), nvml.SUCCESS }
		card.GetNvLinkStateFunc = func(link int) (nvml.EnableState, nvml.Return) {
			if link >= len(own) {
				return 0, nvml.ERROR_INVALID_ARGUMENT
			}
			return nvml.FEATURE_ENABLED, nvml.SUCCESS
		}
		card.GetNvLinkRemoteDeviceTypeFunc = func(link int) (nvml.IntNvLinkDeviceType, nvml.Return) {
			if own[link] == toSwitch {
				return nvml.NVLINK_DEVICE_TYPE_SWITCH, nvml.SUCCESS
			}
			return nvml.NVLINK_DEVICE_TYPE_GPU, nvml.SUCCESS
		}
		card.GetTopologyCommonAncestorFunc = func(peer nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
			return level(i, peer.(*nvmock.Device).Index), nvml.SUCCESS
		}
		server.Devices = append(server.Devices, card)
	}
	inventory, err := nvidia.List(server)
	must(t, err)
	m := &Machine{root: tree(t.TempDir())}
	var found findings
	for _, card := range inventory.Cards {
		survey{root: m.root}.addNVIDIA(&found, card, inventory.Cards, true)
	}
	m.devices = found.devices
	m.publishGPUs()
	return each(m.Hardware.GPUs, func(gpu structs.GPU) []structs.LinkScore { return gpu.Links })
}

func TestDGX1Links(t *testing.T) {
	links, want := make([][]int, 8), make([][]structs.LinkScore, 8)
	for i, row := range strings.Split(readData(t, "gpus/dgx1-v100-links.txt"), "\n")[1:9] {
		for peer, cell := range strings.Fields(row)[1:9] {
			count, _ := strconv.Atoi(strings.TrimPrefix(cell, "NV"))
			for range count {
				links[i] = append(links[i], peer)
			}
			score := structs.LinkDirect*structs.LinkScore(count) + structs.LinkCrossSocket
			if peer == i {
				score = 0
			} else if peer/4 == i/4 {
				score += structs.LinkHostBridge - structs.LinkCrossSocket
			}
			want[i] = append(want[i], score)
		}
	}
	got := linkScores(t, links, func(a, b int) nvml.GpuTopologyLevel {
		if a/4 == b/4 {
			return nvml.TOPOLOGY_HOSTBRIDGE
		}
		return nvml.TOPOLOGY_SYSTEM
	})
	same(t, "scores", got, want)
	same(t, "GPU 0's scores", got[0], []structs.LinkScore{0, 130, 130, 230, 210, 10, 10, 10})
}

func TestDGX2Switches(t *testing.T) {
	// hwloc's matrix of bandwidths has 16 GPUs, and then 12 switches.
	_, matrix, _ := strings.Cut(readData(t, "gpus/dgx2-hwloc.xml"), `name="NVLinkBandwidth"`)
	var cells []string
	for _, match := range regexp.MustCompile(`>([\d ]+)</u64values>`).FindAllStringSubmatch(matrix, -1) {
		cells = append(cells, strings.Fields(match[1])...)
	}
	links := make([][]int, 16)
	for i := range links {
		for _, bandwidth := range cells[28*i+16 : 28*i+28] {
			if bandwidth != "0" {
				links[i] = append(links[i], toSwitch)
			}
		}
	}
	links[15] = links[15][:4] // as if two had failed
	got := linkScores(t, links, func(int, int) nvml.GpuTopologyLevel { return nvml.TOPOLOGY_NODE })
	same(t, "GPU 1's scores", got[1], []structs.LinkScore{620, 0, 620, 620, 620, 620, 620, 620, 620, 620, 620, 620, 620, 620, 620, 420})
}
