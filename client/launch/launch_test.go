package launch

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/keeper"
	"github.com/muster/muster/client/logs"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T) *Node {
	folders, err := NewFolders(t.TempDir(), slog.New(slog.DiscardHandler))
	must(t, err)
	return &Node{Name: "n1", Machine: &nodeenv.Machine{}, Folders: folders, Logs: logs.NewStore(t.TempDir())}
}

func newLaunch(t *testing.T, spec *structs.JobSpec) *agent.Launch {
	must(t, spec.Normalize())
	l := &agent.Launch{Epoch: 1, Job: wire.Job{ID: 7, Account: Self(), Spec: spec}}
	l.ID, l.Index, l.Count, l.Attempt, l.Grant.Share = 9, 2, 4, 1, 2500
	return l
}

func describe(t *testing.T, n *Node, l *agent.Launch) (*keeper.Process, variables) {
	t.Helper()
	process, err := n.Describe(l, false)
	must(t, err)
	env := variables{}
	for _, entry := range process.Program.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return process, env
}

func TestDescribe(t *testing.T) {
	t.Setenv("AGENTS_SECRET", "canary")
	t.Setenv("OCL_ICD_FILENAMES", "libvendor.so")
	n, submitted := newNode(t), t.TempDir()
	folder := filepath.Join(submitted, "run-2")
	must(t, os.MkdirAll(filepath.Join(folder, "bin"), 0o755))
	must(t, os.WriteFile(filepath.Join(folder, "bin", "train"), nil, 0o755))
	l := newLaunch(t, &structs.JobSpec{
		SubmitDir: submitted,
		Env:       map[string]string{"PATH": "/nowhere:bin", "BOTH": "job", "CUDA_VISIBLE_DEVICES": "0,1"},
		Tasks: []structs.TaskSpec{{
			Command: structs.Command{Args: []string{"train", "--port=${MUSTER_PORT_UI}", "$MUSTER_INDEX ${HOME}"}},
			Workdir: "run-${MUSTER_INDEX}", Ports: map[string]int{"ui": 0, "http": 8000},
			Env: map[string]string{"BOTH": "task ${MUSTER_TASK}", "MKL_NUM_THREADS": "1"},
		}},
	})
	l.Grant.Ports = []int{8000, 20001}
	process, env := describe(t, n, l)

	if p := process.Program; p.Dir != folder || p.Path != folder+"/bin/train" || !slices.Equal(p.Argv, []string{"train", "--port=20001", "$MUSTER_INDEX ${HOME}"}) {
		t.Errorf("it runs %s as %q in %s", p.Path, p.Argv, p.Dir)
	}
	self, err := lookUp(Self(), "")
	must(t, err)
	want := variables{
		"HOME": self.home, "USER": Self(), "LOGNAME": Self(), "PATH": "/nowhere:bin", "PWD": folder, "BOTH": "task main",
		"OMP_NUM_THREADS": "3", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "3", "NUMEXPR_MAX_THREADS": "3",
		"PYTHONUNBUFFERED": "1", "CUDA_VISIBLE_DEVICES": "",
		"MUSTER_JOB_ID": "7", "MUSTER_TASK": "main", "MUSTER_INDEX": "2", "MUSTER_COUNT": "4", "MUSTER_ATTEMPT": "1", "MUSTER_NODE": "n1",
		"MUSTER_SCRATCH": n.Folders.root + "/scratch/1-9", "MUSTER_PORT_HTTP": "8000", "MUSTER_PORT_UI": "20001",
	}
	if diff := cmp.Diff(want, env); diff != "" {
		t.Error(diff)
	}
	if len(process.Notices) != 1 || !strings.Contains(process.Notices[0], "CUDA_VISIBLE_DEVICES is not used") {
		t.Errorf("the notices are %q", process.Notices)
	}

	l.Job.Spec.Env["OMP_NUM_THREADS"], l.Grant.GPUs = "2", []structs.GPUShare{{ID: "opencl-0", Share: 1000}}
	if _, env = describe(t, n, l); env["OMP_NUM_THREADS"] != "2" || env["OPENBLAS_NUM_THREADS"] != "" || env["OCL_ICD_FILENAMES"] != "libvendor.so" {
		t.Errorf("with a GPU and its own thread count, it has %v", env)
	}
}

func TestVisibility(t *testing.T) {
	machine := &nodeenv.Machine{Access: map[structs.GPUID]nodeenv.Access{}}
	add := func(gpu structs.GPU, uuid string, ordinal int) {
		machine.Hardware.GPUs = append(machine.Hardware.GPUs, gpu)
		machine.Access[gpu.ID] = nodeenv.Access{Files: make([]nodeenv.DeviceFile, 1), UUID: uuid, Ordinal: ordinal}
	}
	add(structs.GPU{ID: "n0", Vendor: structs.NVIDIA}, "GPU-aa", 0)
	add(structs.GPU{ID: "n1", Vendor: structs.NVIDIA}, "GPU-bb", 1)
	add(structs.GPU{ID: "mig", Vendor: structs.NVIDIA, Parent: "n2"}, "MIG-cc", 2)
	add(structs.GPU{ID: "a0", Vendor: structs.AMD}, "GPU-dd", 0)
	add(structs.GPU{ID: "a1", Vendor: structs.AMD}, "", 1)
	add(structs.GPU{ID: "i1", Vendor: structs.Intel}, "", 1)

	for _, c := range []struct {
		gpus     string
		filtered bool
		want     string
	}{
		{"", true, "CUDA= ROCR= ZE=64"},
		{"n1", true, "CUDA=0"},
		{"n1 n0", true, "CUDA=0,1"},
		{"n1", false, "CUDA=GPU-bb ROCR= ZE=64"},
		{"mig", true, "CUDA=MIG-cc"},
		{"a1", true, "ROCR=0"},
		{"a0 a1", false, "ROCR=GPU-dd,1 ZE=64"},
		{"i1", true, "CUDA= ZE=0"},
		{"i1", false, "CUDA= ROCR= ZE=1"},
	} {
		var grant structs.Grant
		for id := range strings.FieldsSeq(c.gpus) {
			grant.GPUs = append(grant.GPUs, structs.GPUShare{ID: structs.GPUID(id)})
		}
		env := (&Node{Machine: machine}).visibility(&grant, c.filtered)
		var got []string
		for _, s := range selectors {
			if value, set := env[s.variable]; set {
				got = append(got, strings.Split(s.variable, "_")[0]+"="+value)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("GPUs %q, filtered %v: %q, want %q", c.gpus, c.filtered, got, c.want)
		}
	}
}

func TestPrivateFoldersStayAWeek(t *testing.T) {
	n := newNode(t)
	l := newLaunch(t, &structs.JobSpec{Tasks: []structs.TaskSpec{{Command: structs.Command{Shell: "true"}}}})
	process, env := describe(t, n, l)
	after := func(days int, live ...agent.Key) []string {
		return n.Folders.Stale(time.Now().AddDate(0, 0, days), live)
	}
	if stale := after(8, l.Key()); len(stale) > 0 {
		t.Errorf("%v of a live run are stale", stale)
	}
	if stale := after(6); !slices.Equal(stale, []string{env["MUSTER_SCRATCH"]}) {
		t.Errorf("after six days, %v are stale", stale)
	}
	must(t, n.Folders.Release(l.Key()))
	if stale := after(8); !slices.Equal(stale, []string{process.Program.Dir}) {
		t.Errorf("after eight days, %v are stale", stale)
	}
}
