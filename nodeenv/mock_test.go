//go:build cgo && linux

package nodeenv

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	nvmock "github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/nodeenv/probe"
)

// The mock runs in real child processes. It takes its orders from files in the
// folder that this variable names: "3.ecc" is GPU 3's count of errors.
const mockVariable = "MUSTER_TEST_NVML"

var mockDrivers = drivers{
	listNVIDIA: probe.New("list-mock", func(_ struct{}, answer func(nvidia.Inventory)) error {
		inventory, err := nvidia.List(newMock(tree(os.Getenv(mockVariable))))
		answer(inventory)
		return err
	}),
	watchNVIDIA: probe.New("watch-mock", func(list nvidia.Watchlist, answer func(nvidia.Report)) error {
		return nvidia.Watch(context.Background(), newMock(tree(os.Getenv(mockVariable))), list, answer)
	}),
	patience: quickDrivers.patience,
	interval: quickDrivers.interval,
}

// In the mock, NVML's order, PCI's order and the minors all differ.
var (
	mockBuses  = []int{0x8a, 0x07, 0x0f, 0x47, 0x4e, 0x90, 0xb7, 0xbd}
	mockMinors = []int{3, 2, 1, 7, 6, 5, 0, 4}
)

func mockAddress(index int) string { return fmt.Sprintf("0000:%02x:00.0", mockBuses[index]) }

// newDGX is the machine that the mock is the NVML of. The mock's orders are in its
// top folder.
func newDGX(t *testing.T) dump {
	d := newDump(t)
	for i, bus := range mockBuses {
		d.nvidia("pci0000:00/"+mockAddress(i), bus/0x80, mockMinors[i], testUUID(i))
	}
	t.Setenv(mockVariable, string(d.tree))
	return d
}

func pciInfo(address string) nvml.PciInfo {
	var info nvml.PciInfo
	for i, c := range "0000" + address {
		if c >= 'a' {
			c -= 'a' - 'A'
		}
		info.BusId[i] = int8(c)
	}
	return info
}

// newMock adds to NVIDIA's mock of a DGX A100 what that leaves out.
func newMock(orders tree) *nvmock.Server {
	server := dgxa100.New()
	server.InitFunc = func() nvml.Return {
		if orders.has("mismatch") {
			return nvml.ERROR_LIB_RM_VERSION_MISMATCH
		}
		return nvml.SUCCESS
	}
	for i, handle := range server.Devices {
		card := handle.(*nvmock.Device)
		card.UUID, card.Minor, card.PciBusID = testUUID(i), mockMinors[i], mockAddress(i)
		card.GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return pciInfo(card.PciBusID), nvml.SUCCESS }
		answerNothing(&card.Device)
		obey(card, orders, strconv.Itoa(i))
	}
	server.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) { return &mock.EventSet{}, nvml.SUCCESS }
	return server
}

// answerNothing makes a device say Not Supported to all that is optional.
func answerNothing(d *mock.Device) {
	const no = nvml.ERROR_NOT_SUPPORTED
	d.GetComputeModeFunc = func() (nvml.ComputeMode, nvml.Return) { return 0, no }
	d.GetTopologyCommonAncestorFunc = func(nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) { return 0, no }
	d.GetNvLinkStateFunc = func(int) (nvml.EnableState, nvml.Return) { return 0, no }
	d.GetNvLinkRemoteDeviceTypeFunc = func(int) (nvml.IntNvLinkDeviceType, nvml.Return) { return 0, no }
	d.GetAttributesFunc = func() (nvml.DeviceAttributes, nvml.Return) { return nvml.DeviceAttributes{}, no }
	d.GetRemappedRowsFunc = func() (int, int, bool, bool, nvml.Return) { return 0, 0, false, false, no }
	d.GetFieldValuesFunc = func([]nvml.FieldValue) nvml.Return { return no }
	d.GetComputeRunningProcessesFunc = func() ([]nvml.ProcessInfo, nvml.Return) { return nil, no }
	d.GetGraphicsRunningProcessesFunc = d.GetComputeRunningProcessesFunc
	d.GetUtilizationRatesFunc = func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{}, no }
	d.GetTotalEnergyConsumptionFunc = func() (uint64, nvml.Return) { return 0, no }
}

func obey(card *nvmock.Device, orders tree, name string) {
	status := func() nvml.Return {
		switch {
		case orders.has(name + ".lost"):
			return nvml.ERROR_GPU_IS_LOST
		case orders.has(name + ".hang"):
			time.Sleep(time.Hour)
		case os.Remove(orders.path(name+".crash")) == nil:
			panic("the mock was told to crash")
		}
		return nvml.SUCCESS
	}
	number := func(order string) uint64 { n, _ := orders.number(name + order); return uint64(n) }
	card.GetUUIDFunc = func() (string, nvml.Return) { return card.UUID, status() }
	card.GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return number(".ecc"), status() }
	card.GetTotalEnergyConsumptionFunc = func() (uint64, nvml.Return) { return number(".energy"), status() }
	card.GetFieldValuesFunc = func(fields []nvml.FieldValue) nvml.Return {
		fields[0].Value[0] = byte(number(".recovery"))
		return nvml.SUCCESS
	}
	card.RegisterEventsFunc = func(_ uint64, set nvml.EventSet) nvml.Return {
		set.(*mock.EventSet).WaitFunc = func(milliseconds uint32) (nvml.EventData, nvml.Return) {
			xid := number(".xid")
			if xid == 0 || os.Remove(orders.path(name+".xid")) != nil {
				time.Sleep(time.Duration(milliseconds) * time.Millisecond)
				return nvml.EventData{}, nvml.ERROR_TIMEOUT
			}
			return nvml.EventData{Device: card, EventType: nvml.EventTypeXidCriticalError, EventData: xid}, nvml.SUCCESS
		}
		return nvml.SUCCESS
	}
	if orders.has(name + ".mig") {
		split(card, orders.has(name+".destroyed"))
	}
}

// split gives a card GPU instance 1 with one compute instance, and 2 with two.
func split(card *nvmock.Device, lastIsDestroyed bool) {
	card.MigMode = nvml.DEVICE_MIG_ENABLE
	card.GetMaxMigDeviceCountFunc = func() (int, nvml.Return) { return 7, nvml.SUCCESS }
	card.GetMigDeviceHandleByIndexFunc = func(index int) (nvml.Device, nvml.Return) {
		place, found := map[int][2]int{0: {1, 0}, 2: {2, 0}, 3: {2, 1}}[index]
		if !found || lastIsDestroyed && index == 3 {
			return nil, nvml.ERROR_NOT_FOUND
		}
		mig := &mock.Device{
			GetUUIDFunc:              func() (string, nvml.Return) { return fmt.Sprintf("MIG-%d", index), nvml.SUCCESS },
			GetNameFunc:              func() (string, nvml.Return) { return "NVIDIA A100-SXM4-40GB MIG 3g.20gb", nvml.SUCCESS },
			GetMemoryInfoFunc:        func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 20 << 30}, nvml.SUCCESS },
			GetGpuInstanceIdFunc:     func() (int, nvml.Return) { return place[0], nvml.SUCCESS },
			GetComputeInstanceIdFunc: func() (int, nvml.Return) { return place[1], nvml.SUCCESS },
		}
		answerNothing(mig)
		return mig, nvml.SUCCESS
	}
}
