package launch

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs"
)

func gangTask(name string, count, gpus int) structs.TaskSpec {
	return structs.TaskSpec{Name: name, Count: &count, GPUs: structs.MilliGPU(gpus) * structs.WholeGPU, Command: structs.Command{Args: []string{"true"}}}
}

// memberAt launches one member of a gang whose nth is at 10.0.0.n, on port 20000+n.
func memberAt(t *testing.T, position int, framework structs.Framework, tasks ...structs.TaskSpec) (*Node, *agent.Launch) {
	l := newLaunch(t, &structs.JobSpec{Framework: framework, Gang: true, SubmitDir: "/", Tasks: tasks})
	job := &l.Job
	for i, task := range job.Spec.Tasks {
		for index := range task.Quorum() {
			n := len(job.Members)
			job.Members = append(job.Members, structs.Member{
				Task: i, Index: index, Address: fmt.Sprintf("10.0.%d.%d", n/256, n%256), Ports: []int{20000 + n}, GPUs: int(task.GPUs / structs.WholeGPU),
			})
		}
	}
	if job.Round = 3; job.Spec.LeaderTask() == 0 {
		job.Leader = &job.Members[0]
	}
	self := job.Members[position]
	l.Task, l.Index = self.Task, self.Index
	l.Grant = structs.Grant{Share: 8000, Ports: self.Ports, GPUs: make([]structs.GPUShare, self.GPUs)}
	n := newNode(t)
	n.Address, n.Interface = self.Address, "eth1"
	return n, l
}

// expectVariables takes NAME=value, or a bare NAME for one that must not be set.
func expectVariables(t *testing.T, env variables, want string) {
	t.Helper()
	for entry := range strings.FieldsSeq(want) {
		name, value, wanted := strings.Cut(entry, "=")
		if got, set := env[name]; set != wanted || got != value {
			t.Errorf("%s is %q (set: %t), want %s", name, got, set, entry)
		}
	}
}

func TestFrameworks(t *testing.T) {
	type tasks = []structs.TaskSpec
	patient := gangTask("main", 2, 4)
	patient.Grace, patient.Signal = new(10*structs.Minute), "USR1"
	opinionated := gangTask("main", 2, 1)
	opinionated.Env = map[string]string{"NCCL_SOCKET_IFNAME": "ib", "PET_NPROC_PER_NODE": "3"}
	elastic := gangTask("main", 5, 1)
	elastic.MinCount = 2

	for _, c := range []struct {
		name      string
		framework structs.Framework
		tasks     tasks
		position  int
		want      string
	}{
		{"plain gang", structs.NoFramework, tasks{gangTask("a-b", 2, 0), gangTask("c", 1, 0)}, 1,
			"MUSTER_HOSTS_A_B=10.0.0.0:20000,10.0.0.1:20001 MUSTER_HOSTS_C=10.0.0.2:20002 NCCL_SOCKET_IFNAME==eth1 GLOO_SOCKET_IFNAME=eth1 RANK"},
		{"torchrun has IPs, an assigned port and the grace", structs.PyTorch, tasks{patient}, 1,
			`PET_NNODES=2 PET_NODE_RANK=1 PET_NPROC_PER_NODE=4 PET_MASTER_ADDR=10.0.0.0 PET_MASTER_PORT=20000 PET_LOCAL_ADDR=10.0.0.1
			PET_SHUTDOWN_TIMEOUT=600 PET_SIGNALS_TO_HANDLE=SIGTERM,SIGINT,SIGHUP,SIGQUIT,SIGUSR1 OMP_NUM_THREADS=2
			MASTER_ADDR=10.0.0.0 MASTER_PORT=20000 NODE_RANK=1 RANK WORLD_SIZE LOCAL_RANK`},
		{"one rank to a member, across tasks", structs.PyTorch, tasks{gangTask("a", 1, 0), gangTask("b", 2, 0)}, 2, "RANK=2 WORLD_SIZE=3 LOCAL_RANK"},
		{"the user's own", structs.PyTorch, tasks{opinionated}, 0, "NCCL_SOCKET_IFNAME=ib PET_NPROC_PER_NODE=3 LOCAL_RANK=0"},
		{"elastic host", structs.PyTorch, tasks{elastic}, 0,
			"PET_NNODES=2:5 PET_RDZV_ID=muster-7-3 PET_RDZV_CONF=is_host=true,last_call_timeout=3 PET_MAX_RESTARTS=9 MUSTER_LEADER_GANG=10.0.0.0:20000"},
		{"elastic guest", structs.PyTorch, tasks{elastic}, 1,
			"PET_RDZV_BACKEND=c10d PET_RDZV_ENDPOINT=10.0.0.0:20000 PET_RDZV_CONF=is_host=false,last_call_timeout=3 PET_NODE_RANK RANK"},
		{"main is the workers", structs.TensorFlow, tasks{gangTask("worker", 1, 0), gangTask("main", 1, 0), gangTask("ps", 1, 0), gangTask("evaluator", 1, 0)}, 1,
			`TF_CONFIG={"cluster":{"ps":["10.0.0.2:20002"],"worker":["10.0.0.0:20000","10.0.0.1:20001"]},"task":{"type":"worker","index":1}}`},
		{"jax has all of its GPUs", structs.JAX, tasks{gangTask("main", 3, 2)}, 2,
			"JAX_COORDINATOR_ADDRESS=10.0.0.0:20000 JAX_NUM_PROCESSES=3 JAX_PROCESS_ID=2 JAX_LOCAL_DEVICE_IDS=0,1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			n, l := memberAt(t, c.position, c.framework, c.tasks...)
			process, env := describe(t, n, l)
			if expectVariables(t, env, c.want); !process.Program.LockMemory {
				t.Error("it may not lock memory")
			}
		})
	}
}

func TestTorchrunOverIPv6(t *testing.T) {
	n, l := memberAt(t, 1, structs.PyTorch, gangTask("main", 2, 0))
	l.Job.Members[0].Address = "fd00::1"
	_, env := describe(t, n, l)
	expectVariables(t, env, "MASTER_ADDR=fd00::1 PET_MASTER_ADDR=[fd00::1]")
}

func TestTheLargestGangStarts(t *testing.T) {
	n, l := memberAt(t, 0, structs.PyTorch, gangTask("main", structs.MaxGang, 0))
	_, env := describe(t, n, l)
	list, err := os.ReadFile(strings.TrimPrefix(env["MUSTER_HOSTS_MAIN"], "@"))
	must(t, err)
	if hosts := strings.Count(string(list), ",") + 1; hosts != structs.MaxGang {
		t.Errorf("the file lists %d members", hosts)
	}
}

func TestInterfaceOf(t *testing.T) {
	for address, want := range map[string]string{"127.0.0.1": "lo", "127.0.0.9": "lo", "198.51.100.77": ""} {
		if got := InterfaceOf(address); got != want {
			t.Errorf("%s is on %q, want %q", address, got, want)
		}
	}
}
