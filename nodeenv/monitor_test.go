package nodeenv

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/testenv"
)

func watch(t *testing.T, m *Machine) *Monitor {
	monitor := m.Monitor(m.Hardware.GPUs, slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(monitor.Close)
	return monitor
}

func wantFault(t *testing.T, monitor *Monitor, gpu structs.GPUID, evidence string) {
	t.Helper()
	testenv.Eventually(t, "a fault with "+evidence, func() bool { return len(monitor.Faults()) > 0 })
	if fault := <-monitor.Faults(); fault.GPU != gpu || !strings.Contains(fault.Evidence, evidence) || fault.At == 0 {
		t.Fatalf("got %+v, want a fault of %s with %q", fault, gpu, evidence)
	}
}

// wantQuiet lets a GPU be measured often enough for every check to have run.
func wantQuiet(t *testing.T, monitor *Monitor, gpu structs.GPUID) {
	t.Helper()
	var last time.Time
	rounds := 0
	testenv.Eventually(t, "more measurements", func() bool {
		monitor.mu.Lock()
		defer monitor.mu.Unlock()
		if measured := monitor.gpus[gpu].measured; measured != last {
			last, rounds = measured, rounds+1
		}
		return rounds > 6
	})
	if len(monitor.Faults()) > 0 {
		t.Fatalf("got %+v, want no fault", <-monitor.Faults())
	}
}

// twoAMDCards returns their folders too.
func twoAMDCards(t *testing.T) (dump, []string) {
	d := newDump(t)
	var folders []string
	for i := 1; i <= 2; i++ {
		folders = append(folders, d.card(fmt.Sprintf("pci0000:00/0000:%02x:00.0", i), "0x038000", "1002:740f", "amdgpu", 0))
		node := fmt.Sprintf("%s/topology/nodes/%d/", kfdFolder, i)
		d.write(node+"properties", fmt.Sprintf("simd_count 416\nlocation_id %d\ndrm_render_minor %d", i<<8, 127+i))
		d.write(node+"gpu_id", fmt.Sprint(7000+i))
	}
	return d, folders
}

func TestFaultsThatSysfsShows(t *testing.T) {
	for evidence, spoil := range map[string]func(d dump, folder string){
		"vanished":          func(d dump, _ string) { d.remove(pciFolder + "/0000:01:00.0") },
		"driver has let go": func(d dump, folder string) { d.remove(folder + "/driver") },
		"no longer answers": func(d dump, folder string) { d.write(folder+"/config", strings.Repeat("\xff", 64)) },
		"uncorrectable ECC": func(d dump, folder string) { d.write(folder+"/ras/umc_err_count", "ue: 1\nce: 0") },
	} {
		t.Run(evidence, func(t *testing.T) {
			t.Parallel()
			d, folders := twoAMDCards(t)
			d.write(folders[1]+"/ras/umc_err_count", "ue: 0\nce: 12")
			m := d.discover(quickDrivers)
			bad, good := m.Hardware.GPUs[0].ID, m.Hardware.GPUs[1].ID
			monitor := watch(t, m)
			wantQuiet(t, monitor, bad)

			spoil(d, folders[0])
			wantFault(t, monitor, bad, evidence)
			wantQuiet(t, monitor, good)
			monitor.Trust(bad, "unknown")
			wantFault(t, monitor, bad, evidence)
		})
	}
}

func TestAMDUse(t *testing.T) {
	d, folders := twoAMDCards(t)
	d.write(folders[0]+"/gpu_busy_percent", "80")
	d.write(folders[0]+"/hwmon/hwmon3/power1_average", "300000000")
	d.write(kfdFolder+"/proc/41/vram_7001", "1048576")
	d.write(kfdFolder+"/proc/42/vram_7001", "2097152")
	d.write(kfdFolder+"/proc/42/vram_7002", "0")
	m := d.discover(quickDrivers)
	monitor := watch(t, m)
	busy, idle := m.Hardware.GPUs[0].ID, m.Hardware.GPUs[1].ID
	testenv.Eventually(t, "energy is counted", func() bool { sample := monitor.Sample(); return len(sample) == 2 && sample[busy].Joules > 0 })
	sample := monitor.Sample()
	same(t, "the busy GPU", sample[busy], GPUUse{Utilization: 0.8, Memory: 3 * structs.MiB, Joules: sample[busy].Joules, Processes: map[int]ProcessUse{
		41: {Utilization: 0.4, Memory: structs.MiB}, 42: {Utilization: 0.4, Memory: 2 * structs.MiB},
	}})
	same(t, "the idle GPU", sample[idle], GPUUse{})
}

func TestCheckupFindsWhatHoldsNow(t *testing.T) {
	d, folders := twoAMDCards(t)
	m := d.discover(quickDrivers)
	same(t, "faults of a sound machine", m.Checkup(t.Context()), nil)
	d.write(folders[1]+"/ras/umc_err_count", "ue: 2")
	same(t, "faulty GPUs", each(m.Checkup(t.Context()), func(f structs.GPUFault) structs.GPUID { return f.GPU }), []structs.GPUID{"amd-0000:02:00.0"})
}

func TestMonitorOfNoGPUsStartsNothing(t *testing.T) {
	m := fourGPUs(t).discover(quickDrivers)
	before := runtime.NumGoroutine()
	monitor := m.Monitor(nil, slog.Default())
	defer monitor.Close()
	if after := runtime.NumGoroutine(); after > before || len(monitor.Sample()) > 0 {
		t.Errorf("goroutines went from %d to %d, and the sample is %v", before, after, monitor.Sample())
	}
}
