package jobspec_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/jobspec"
)

const everyQueueSetting = `variable "team" { default = ["alice", "bob"] }
queue "research" {
  weight             = 2.5
  guarantee          = { gpus = 16, memory = "1 TB" }
  limit              = { gpus = 64, gpu_models = { H100 = 16, "RTX $${4090}" = 0.5 } }
  users              = var.team
  order              = "FIFO"
  backfill           = false
  reserve_after      = "0s"
  preempt            = true
  user_limit         = { cpus = 0 }
  default_time_limit = "4h"
  max_time_limit     = "2d"
  queue "vision" {}
}
queue "default" {}
`

func TestQueueFilesAreReadAndWrittenBack(t *testing.T) {
	want := []structs.QueueSpec{{
		Name: "research", Weight: 2.5, Guarantee: structs.Amounts{GPUs: 16000, Memory: structs.TiB},
		Limit: structs.Quota{GPUs: new(64 * structs.WholeGPU), GPUModels: map[string]structs.MilliGPU{"H100": 16000, "RTX ${4090}": 500}},
		Users: []string{"alice", "bob"}, Order: structs.OrderFIFO, Backfill: new(false), ReserveAfter: new(structs.Duration(0)), Preempt: new(true),
		UserLimit: structs.Quota{CPUs: new(structs.MilliCPU(0))}, DefaultTimeLimit: 4 * structs.Hour, MaxTimeLimit: 2 * structs.Day,
		Queues: []structs.QueueSpec{{Name: "vision"}},
	}, {Name: "default"}}
	written, err := jobspec.WriteQueues(want)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{everyQueueSetting, "\ufeff" + strings.ReplaceAll(everyQueueSetting, "\n", "\r\n"), string(written)} {
		got, err := jobspec.ReadQueues("q.hcl", strings.NewReader(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" || !jobspec.IsQueueFile([]byte(text)) {
			t.Errorf("%s\n%v\n%s", text, err, diff)
		}
	}
	if jobspec.IsQueueFile([]byte(everything)) {
		t.Error("a job file was taken for a queue file")
	}
}

func TestFaultsInQueueFilesHaveALineAndACause(t *testing.T) {
	inQueue := func(lines ...string) string { return "queue \"a\" {\n" + strings.Join(lines, "\n") + "\n}\n" }
	for text, want := range map[string]string{
		"":                              "q.hcl: there is no queue in it",
		`job "j" {}`:                    `q.hcl:1: unknown block "job"`,
		"weight = 2":                    "q.hcl:1: weight is outside any block",
		`queue "a/b" {}`:                "q.hcl:1: queue \"a/b\": a name has no /",
		`queue "a b" {}`:                `q.hcl:1: "a b" is not a valid name`,
		inQueue() + inQueue():           `q.hcl:4: queue "a" is already on line 1`,
		inQueue("wieght = 2"):           "q.hcl:2: unknown attribute \"wieght\" in a queue block; did you mean weight?",
		inQueue("gpus = 2"):             "q.hcl:2: unknown attribute \"gpus\" in a queue block: it takes backfill,",
		inQueue("weight = 0"):           "q.hcl:2: weight: it must be above 0",
		inQueue("weight = -1"):          `q.hcl:2: queue "a": weight: -1 is not from`,
		inQueue("users = []"):           "q.hcl:2: queue \"a\": users: the list is empty",
		inQueue("limit = 4"):            "q.hcl:2: limit: write it as { gpus = 16 }",
		inQueue("limit { gpus = 4 }"):   "q.hcl:2: limit is an attribute, not a block",
		inQueue("limit = { gpu = 4 }"):  "did you mean gpus?",
		inQueue("limit = {gpus = -1}"):  `q.hcl:2: limit: gpus: "-1" is not an amount`,
		inQueue("limit = {memory = 4}"): "q.hcl:2: limit: memory: 4 has no unit",
		inQueue(`order = "lifo"`):       `q.hcl:2: order: "lifo" is not one of fair, fifo`,

		inQueue("guarantee = { gpu_models = { H100 = 1 } }"):                     `q.hcl:2: guarantee: "gpu_models" is not one of cpus, gpus, memory`,
		inQueue("limit = { gpus = 4 }", "guarantee = { gpus = 8 }"):              `q.hcl:3: queue "a": guarantee: it is above the limit of gpus = 4`,
		inQueue("guarantee = { gpus = 4 }", inQueue("guarantee = {gpus = 8}")):   `q.hcl:2: queue "a": guarantee: its queues are guaranteed gpus = 8`,
		inQueue(`max_time_limit = "1h"`, inQueue(`max_time_limit = "2h"`)):       `q.hcl:4: queue "a/a": max_time_limit: it is above that of a`,
		strings.Repeat("queue \"a\" {\n", 9) + strings.Repeat("}\n", 9):          "q.hcl:9: queue \"a/a/a/a/a/a/a/a/a\": name: the tree is at most 8 deep",
		strings.Repeat("# padding\n", structs.MaxSpecBytes/len("# padding\n")+1): "q.hcl: a queue file has at most 1MiB",
	} {
		if _, err := jobspec.ReadQueues("q.hcl", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\ngot  %v\nwant %s", text, err, want)
		}
	}
}
