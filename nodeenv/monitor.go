package nodeenv

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/nodeenv/nvidia"
	"github.com/muster/muster/structs"
)

// Monitor watches some GPUs' health and use. Only Close can wait for a driver,
// briefly. Its methods are safe to call at the same time.
type Monitor struct {
	logger *slog.Logger
	faults chan structs.GPUFault
	stop   context.CancelFunc
	nvml   sync.WaitGroup

	mu     sync.Mutex
	gpus   map[structs.GPUID]*watched
	reopen context.CancelFunc // makes NVML start afresh
}

type watched struct {
	// examined is closed by the first report. A look for faults comes before the
	// first measurement.
	examined chan struct{}

	faulty   bool
	use      GPUUse
	measured time.Time
	counter  float64 // the driver's own count of joules, which a reset takes back to zero
}

// GPUUse is a recent measurement of one GPU. What its driver does not tell is zero.
type GPUUse struct {
	Utilization float64       // from 0 to 1
	Memory      structs.Bytes // of all its processes
	// Joules is a counter, so only the difference between two samples means
	// anything. It never falls.
	Joules float64
	// Processes is by pid, as the kernel's first pid namespace numbers them. It
	// must not be changed.
	Processes map[int]ProcessUse
}

// ProcessUse is one process's part in a [GPUUse].
type ProcessUse = nvidia.Process

// staleAfter is when a measurement no longer says anything about the present.
const staleAfter = 30 * time.Second

// Monitor starts to watch some of the machine's GPUs. With none it starts nothing.
func (m *Machine) Monitor(gpus []structs.GPU, logger *slog.Logger) *Monitor {
	ctx, stop := context.WithCancel(context.Background())
	monitor := &Monitor{
		logger: logger, stop: stop, reopen: func() {},
		faults: make(chan structs.GPUFault, len(gpus)), gpus: map[structs.GPUID]*watched{},
	}
	list := nvidia.Watchlist{Interval: m.drivers.interval}
	var gauges []*gauge
	for _, d := range m.devices {
		if !d.onBus && !d.viaNVML || !slices.ContainsFunc(gpus, func(gpu structs.GPU) bool { return gpu.ID == d.ID }) {
			continue
		}
		monitor.gpus[d.ID] = &watched{examined: make(chan struct{})}
		if d.onBus {
			gauges = append(gauges, newGauge(m.root, d))
		}
		if d.viaNVML {
			list.GPUs = append(list.GPUs, structs.GPU{ID: d.ID, PCI: d.PCI, Parent: d.Parent})
		}
	}
	for _, g := range gauges {
		go monitor.followFiles(ctx, g, m.drivers.interval)
	}
	if len(list.GPUs) > 0 {
		monitor.nvml.Go(func() { monitor.followNVML(ctx, m.drivers, list) })
	}
	return monitor
}

// Checkup looks at every GPU once, and returns the faults that hold now.
func (m *Machine) Checkup(ctx context.Context) []structs.GPUFault {
	ctx, cancel := context.WithTimeout(ctx, m.drivers.patience)
	defer cancel()
	monitor := m.Monitor(m.Hardware.GPUs, slog.New(slog.DiscardHandler))
	for _, gpu := range monitor.gpus {
		select {
		case <-gpu.examined:
		case <-ctx.Done():
		}
	}
	monitor.Close()
	var faults []structs.GPUFault
	for len(monitor.faults) > 0 {
		faults = append(faults, <-monitor.faults)
	}
	return faults
}

// Faults delivers each GPU's first fault, and no other until [Monitor.Trust]. It is
// never closed.
func (m *Monitor) Faults() <-chan structs.GPUFault { return m.faults }

// Trust forgets the faults of some GPUs. One that still holds is reported anew.
func (m *Monitor) Trust(gpus ...structs.GPUID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range gpus {
		if gpu := m.gpus[id]; gpu != nil && gpu.faulty {
			gpu.faulty = false
			m.reopen() // NVML's handle for a GPU does not survive its repair
		}
	}
}

// Sample returns the newest measurements, which are taken each second. It leaves
// out a GPU whose driver is silent.
func (m *Monitor) Sample() map[structs.GPUID]GPUUse {
	m.mu.Lock()
	defer m.mu.Unlock()
	sample := make(map[structs.GPUID]GPUUse, len(m.gpus))
	for id, gpu := range m.gpus {
		if time.Since(gpu.measured) < staleAfter {
			sample[id] = gpu.use
		}
	}
	return sample
}

// Close stops watching, and kills the child process.
func (m *Monitor) Close() {
	m.mu.Lock() // lets a report that is half recorded finish
	m.stop()
	m.mu.Unlock()
	m.nvml.Wait()
}

// followNVML keeps a probe running. The end of one is no fault of any GPU: after an
// upgrade of the driver NVML cannot start, while the running tasks are well.
func (m *Monitor) followNVML(ctx context.Context, using drivers, list nvidia.Watchlist) {
	for pause := using.interval; ctx.Err() == nil; {
		spell, reopen := context.WithCancel(ctx)
		m.mu.Lock()
		m.reopen = reopen
		m.mu.Unlock()
		began := time.Now()
		err := using.watchNVIDIA.Follow(spell, list, using.patience, func(report nvidia.Report) { m.record(spell, report) })
		if spell.Err() == nil {
			if time.Since(began) > using.patience {
				pause = using.interval
			}
			m.logger.Warn("NVML failed, so NVIDIA GPUs' errors and use go unseen for now", "error", err, "retry_in", pause)
			sleep(spell, pause)
			pause = min(2*pause, using.patience)
		}
		reopen()
	}
}

// followFiles runs once for each GPU, so a read that hangs delays no other.
func (m *Monitor) followFiles(ctx context.Context, g *gauge, interval time.Duration) {
	for ; ctx.Err() == nil; sleep(ctx, interval) {
		if evidence := g.fault(); evidence != "" {
			m.record(ctx, nvidia.Report{GPU: g.ID, Fault: evidence})
		} else if !g.viaNVML {
			m.record(ctx, g.measure())
		}
	}
}

// record takes in a report, unless its source has been stopped since.
func (m *Monitor) record(source context.Context, report nvidia.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if source.Err() != nil {
		return
	}
	gpu := m.gpus[report.GPU]
	select {
	case <-gpu.examined:
	default:
		close(gpu.examined)
	}
	switch {
	case report.Fault == "":
		gpu.update(report)
	case !gpu.faulty:
		select {
		case m.faults <- structs.GPUFault{GPU: report.GPU, Evidence: report.Fault, At: structs.Now()}:
			gpu.faulty = true
		default: // GPUs were trusted before their faults were taken; this one comes again
		}
	}
}

func (w *watched) update(report nvidia.Report) {
	w.use = GPUUse{Utilization: report.Utilization, Joules: w.use.Joules, Processes: report.Processes}
	for _, process := range report.Processes {
		w.use.Memory += process.Memory
	}
	if report.Joules > 0 {
		if w.counter > 0 {
			w.use.Joules += max(0, report.Joules-w.counter)
		}
		w.counter = report.Joules
	}
	w.measured = time.Now()
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
