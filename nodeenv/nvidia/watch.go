//go:build cgo && linux

package nvidia

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/structs"
)

const (
	// checkEvery is how many measurements go by between two looks for a standing
	// fault. Those cost more, and a new fault comes at once as an Xid anyway.
	checkEvery = 5
	// wholeCard is the GPU instance of an event that concerns none in particular.
	wholeCard = math.MaxUint32
)

// Watch reports on each GPU at every interval, and on an Xid at once, until ctx
// ends. It reports a fault again for as long as that holds. GPUs are watched side
// by side, so one that hangs does not hide the others.
func Watch(ctx context.Context, api nvml.Interface, list Watchlist, report func(Report)) error {
	if status := api.Init(); status != nvml.SUCCESS {
		return status
	}
	var watchers sync.WaitGroup
	for _, gpu := range list.GPUs {
		watchers.Go(func() {
			w := watcher{library: library{api}, gpu: gpu, interval: list.Interval, report: report}
			w.run(ctx)
		})
	}
	watchers.Wait()
	return nil
}

type watcher struct {
	library
	gpu      structs.GPU
	interval time.Duration
	report   func(Report)

	card, own   nvml.Device // the same, unless gpu is a MIG device
	gpuInstance uint32
	lastSample  uint64 // microseconds since 1970
}

func (w *watcher) run(ctx context.Context) {
	ticker := time.NewTicker(w.interval)
	defer ticker.Stop()
	tick := func() bool {
		select {
		case <-ticker.C:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for !w.open() {
		if !tick() {
			return
		}
	}
	var listener sync.WaitGroup
	if events, status := w.EventSetCreate(); status == nvml.SUCCESS && w.card.RegisterEvents(nvml.EventTypeXidCriticalError, events) == nvml.SUCCESS {
		listener.Go(func() { w.listen(ctx, events) })
	}
	for round, going := 0, true; going; round, going = round+1, tick() {
		if round%checkEvery == 0 {
			w.accuse(w.standingFault(w.card))
		}
		w.measure()
	}
	listener.Wait()
}

func (w *watcher) accuse(evidence string) {
	if evidence != "" {
		w.report(Report{GPU: w.gpu.ID, Fault: evidence})
	}
}

// open finds the GPU by its address, because a search by UUID visits every card
// and fails on the first that is lost.
func (w *watcher) open() bool {
	card, status := w.DeviceGetHandleByPciBusId(w.gpu.PCI)
	if status == nvml.ERROR_NOT_FOUND {
		status = nvml.ERROR_GPU_NOT_FOUND
	}
	if status != nvml.SUCCESS {
		w.accuse(statusFault(status))
		return false
	}
	w.card, w.own, w.gpuInstance = card, card, wholeCard
	w.lastSample = uint64(time.Now().Add(-w.interval).UnixMicro())
	if w.gpu.Parent == "" {
		return true
	}
	handles := migHandles(card)
	i := slices.IndexFunc(handles, func(handle nvml.Device) bool {
		uuid, _ := handle.GetUUID()
		return structs.GPUID(uuid) == w.gpu.ID
	})
	if i < 0 {
		w.accuse("the MIG instance no longer exists")
		return false
	}
	instance, _ := handles[i].GetGpuInstanceId()
	w.own, w.gpuInstance = handles[i], uint32(instance)
	return true
}

func (w *watcher) listen(ctx context.Context, events nvml.EventSet) {
	for ctx.Err() == nil {
		switch event, status := events.Wait(uint32(w.interval.Milliseconds())); status {
		case nvml.ERROR_TIMEOUT:
		case nvml.SUCCESS:
			if w.gpuInstance == wholeCard || event.GpuInstanceId == wholeCard || event.GpuInstanceId == w.gpuInstance {
				w.accuse(eventFault(event))
			}
		default: // it may be about any card, so the measurements decide
			time.Sleep(w.interval)
		}
	}
}

func (w *watcher) measure() {
	running, status := w.own.GetComputeRunningProcesses()
	w.accuse(statusFault(status))
	drawing, _ := w.own.GetGraphicsRunningProcesses()
	report := Report{GPU: w.gpu.ID, Processes: map[int]Process{}}
	for _, process := range slices.Concat(running, drawing) { // one that does both is in both, with its total
		if process.UsedGpuMemory < uint64(structs.PiB) { // all ones means unknown
			report.Processes[int(process.Pid)] = Process{Memory: structs.Bytes(process.UsedGpuMemory)}
		}
	}
	if w.gpu.Parent == "" { // NVML has none of these for a MIG device
		rates, _ := w.own.GetUtilizationRates()
		millijoules, _ := w.own.GetTotalEnergyConsumption()
		report.Utilization, report.Joules = float64(rates.Gpu)/100, float64(millijoules)/1000
		w.measureProcesses(report.Processes)
	}
	w.report(report)
}

// measureProcesses adds each process's mean utilisation since the last time. A GPU
// that was idle answers Not Found.
func (w *watcher) measureProcesses(processes map[int]Process) {
	if len(processes) == 0 {
		return
	}
	samples, status := w.own.GetProcessUtilization(w.lastSample)
	if status != nvml.SUCCESS {
		return
	}
	counts := map[uint32]float64{}
	for _, sample := range samples {
		counts[sample.Pid]++
		w.lastSample = max(w.lastSample, sample.TimeStamp)
	}
	for _, sample := range samples {
		if process, found := processes[int(sample.Pid)]; found {
			process.Utilization += float64(sample.SmUtil) / 100 / counts[sample.Pid]
			processes[int(sample.Pid)] = process
		}
	}
}
