package jobspec_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/jobspec"
)

func read(text string, values map[string]string) (*jobspec.Job, error) {
	return jobspec.Read("j.hcl", strings.NewReader(text), values)
}

func mustRead(t *testing.T, text string, values map[string]string) *jobspec.Job {
	t.Helper()
	spec, err := read(text, values)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// inTask puts lines in a task, starting on line 3.
func inTask(lines ...string) string {
	return "job \"j\" {\ntask \"t\" {\n" + strings.Join(lines, "\n") + "\n}\n}\n"
}

const everything = `# Every attribute of a plain job.
job "train" {
  type       = "batch"
  queue      = "default"
  priority   = 0
  time_limit = "1d12h"
  retries    = "2"
  requeue    = false
  env        = { SEED = 7, DEBUG = true }

  task "worker" {
    command    = <<-EOT
      cd $HOME/é
      serve --port ${MUSTER_PORT_UI} $${EXTRA:-}
    EOT
    count      = 2 * 3
    cpus       = 0.5
    memory     = "4 gb"
    gpus       = 2
    gpu_model  = "H100"
    gpu_memory = "40GiB"
    numa       = "Require"
    ports      = { http = 8000, ui = 0 }
    require    = { rack = "r1", opencl_version = ">=2.0" }
    per_node   = 1
    exclusive  = true
    grace      = "0s"
    signal     = "sigusr1"
    workdir    = "${MUSTER_SCRATCH}"
    env        = { RANK = MUSTER_INDEX }
  }
  task "idle" {
    command = ["sleep", 5]
    memory  = null
  }
}
`

const aGang = `job "ddp" {
  framework = "PyTorch"
  gang      = true
  after     = "prepare"
  upload    = "src"

  task "rank" {
    command      = ["train", MUSTER_OUTPUT, MUSTER_HOSTS_DATA_LOADER]
    gpus         = 1
    launch       = "gpu"
    leader       = true
    venv         = "/opt/torch"
    idle_timeout = "1h"
  }
  task "data-loader" {
    command   = "load ${MUSTER_LEADER_GANG}"
    count     = 4
    min_count = 2
  }
  task "board" {
    command = "board ${MUSTER_CONFIG}"
    helper  = true
  }
}
`

const aSweep = `job "sweep" {
  after        = [7, "ddp"]
  max_parallel = 2

  task "try" {
    command = ["try", "--lr=${lr}", model]
    grid    = { lr = [0.1, 1e-5], model = ["a", "b"] }
    indexes = "0, 2-3"
    stdout  = "${lr}.out"
    stderr  = "${MUSTER_INDEX}.err"
  }
}
`

func TestEveryAttribute(t *testing.T) {
	batch := structs.JobSpec{
		Name: "train", Type: "batch", Queue: "default", Priority: new(0), TimeLimit: 36 * structs.Hour, Retries: 2, Requeue: new(false),
		Env: map[string]string{"SEED": "7", "DEBUG": "true"},
		Tasks: []structs.TaskSpec{{
			Name: "worker", Command: structs.Command{Shell: "cd $HOME/é\nserve --port ${MUSTER_PORT_UI} ${EXTRA:-}\n"}, Count: new(6),
			CPUs: 500, Memory: 4 * structs.GiB, GPUs: 2000, GPUModels: structs.GPUModels{"H100"}, GPUMemory: 40 * structs.GiB,
			NUMA: structs.NUMARequire, Ports: map[string]int{"http": 8000, "ui": 0},
			Require: map[string]string{"rack": "r1", "opencl_version": ">=2.0"}, PerNode: 1, Exclusive: true,
			Grace: new(structs.Duration(0)), Signal: "USR1", Workdir: "${MUSTER_SCRATCH}", Env: map[string]string{"RANK": "${MUSTER_INDEX}"},
		}, {
			Name: "idle", Command: structs.Command{Args: []string{"sleep", "5"}},
		}},
	}
	gang := structs.JobSpec{Name: "ddp", Framework: structs.PyTorch, Gang: true, Tasks: []structs.TaskSpec{{
		Name: "rank", Command: structs.Command{Args: []string{"train", "${MUSTER_OUTPUT}", "${MUSTER_HOSTS_DATA_LOADER}"}},
		GPUs: 1000, Launch: structs.LaunchGPU, Leader: true, Venv: "/opt/torch", IdleTimeout: structs.Hour,
	}, {
		Name: "data-loader", Command: structs.Command{Shell: "load ${MUSTER_LEADER_GANG}"}, Count: new(4), MinCount: 2,
	}, {
		Name: "board", Command: structs.Command{Shell: "board ${MUSTER_CONFIG}"}, Helper: true,
	}}}
	sweep := structs.JobSpec{Name: "sweep", MaxParallel: 2, Tasks: []structs.TaskSpec{{
		Name: "try", Command: structs.Command{Args: []string{"try", "--lr=${lr}", "${model}"}},
		Grid: structs.Grid{"lr": {"0.1", "0.00001"}, "model": {"a", "b"}}, Indexes: structs.Ranges{{First: 0, Last: 0}, {First: 2, Last: 3}},
		Stdout: "${lr}.out", Stderr: "${MUSTER_INDEX}.err",
	}}}
	for text, want := range map[string]*jobspec.Job{
		everything: {JobSpec: batch},
		aGang:      {JobSpec: gang, After: []string{"prepare"}, Upload: "src"},
		aSweep:     {JobSpec: sweep, After: []string{"7", "ddp"}},
	} {
		if diff := cmp.Diff(want, mustRead(t, text, nil)); diff != "" {
			t.Error(diff)
		}
	}
	for _, name := range append(jobspec.Attributes("job"), jobspec.Attributes("task")...) {
		if !strings.Contains(everything+aGang+aSweep, "  "+name+" ") {
			t.Errorf("this test does not set %s", name)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	windows := strings.ReplaceAll(everything, "\n", "\r\n")
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(windows)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := mustRead(t, everything, nil)
	for name, text := range map[string]string{
		"CRLF":             windows,
		"CR":               strings.ReplaceAll(everything, "\n", "\r"),
		"byte-order mark":  "\ufeff" + windows,
		"no final newline": strings.TrimSpace(everything),
		"padded heredoc":   strings.ReplaceAll(everything, "EOT\n", "EOT \t\n"),
		"tabs":             strings.ReplaceAll(everything, "      ", "\t"),
		"UTF-16LE":         utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         utf16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustRead(t, text, nil)); diff != "" {
				t.Error(diff)
			}
		})
	}
	wantFault(t, utf16(unicode.LittleEndian, unicode.IgnoreBOM), nil, "j.hcl: ", "save it as UTF-8")
	wantFault(t, inTask("command = \"caf\xe9 au lait\""), nil, "j.hcl:3: ", "UTF-8")
}

func wantFault(t *testing.T, text string, values map[string]string, place, cause string) {
	t.Helper()
	spec, err := read(text, values)
	if spec != nil || !errors.As(err, new(*jobspec.Error)) {
		t.Fatalf("got %+v and %v, want only a fault about %q", spec, err, cause)
	}
	if first, _, _ := strings.Cut(err.Error(), "\n"); !strings.HasPrefix(first, place) || !strings.Contains(first, cause) {
		t.Errorf("got %q, want it at %q and about %q", err, place, cause)
	}
}

func TestFaultsInATask(t *testing.T) {
	for line, cause := range map[string]string{
		`gpu = 1`:                                "did you mean gpus?",
		`Memory = "1G"`:                          "did you mean memory?",
		`image = "ubuntu"`:                       `unknown attribute "image" in a task block: it takes command, count,`,
		`name = "x"`:                             `unknown attribute "name"`,
		`retries = 1`:                            "retries belongs in a job block",
		`env { A = "1" }`:                        "write env = { … }",
		`health {}`:                              `unknown block "health"`,
		`memory = 4096`:                          "4096 has no unit",
		`memory = 4G`:                            "write a unit in quotes",
		`memory = "1KiB"`:                        "too little",
		`cpus = 0`:                               "above 0",
		`cpus = [1]`:                             "not an amount",
		`count = 1.5`:                            "whole number",
		`count = "many"`:                         "a number is required",
		`count = 1000001`:                        "at most 1000000 instances",
		`gpus = 1.5`:                             "neither a whole number nor a fraction",
		`grace = 30`:                             "not a duration",
		`numa = prefer`:                          `write text in quotes, as "prefer"`,
		`numa = "near"`:                          "not one of prefer, require, ignore",
		`env = { A = null }`:                     "cannot hold null",
		`env = { A = 1, A = 2 }`:                 `"A" is set twice`,
		`env = { MUSTER_X = "1" }`:               "Muster sets",
		`env = { MUSTER_NODE = "1" }`:            "Muster sets",
		`workdir = "${HOME}/x"`:                  "write a shell variable as $HOME or $${HOME}",
		`workdir = "${HOME:-/}"`:                 "$${",
		`workdir = "${1}"`:                       "$${1}",
		`workdir = "%{http_code}"`:               "%%{",
		`workdir = "${MUSTER_INPUT}"`:            "MUSTER_INPUT is unknown",
		`workdir = MUSTER_LEADER_UI`:             "no task has leader = true",
		`workdir = MUSTER_HOSTS_T`:               "set gang = true",
		`indexes = ""`:                           "names no instance",
		`indexes = "5-1"`:                        "not a list of numbers",
		`min_count = 0`:                          "above 0",
		`grid = { lr = [] }`:                     "lr has no values",
		`grid = { lr = 1 }`:                      "list of string required",
		`launch = "gpu"`:                         "pytorch or jax",
		`workdir = "${MUSTER_INDX}"`:             "did you mean MUSTER_INDEX?",
		`workdir = "${MUSTER_PORT_WEB}"`:         "ports = { web = 0 }",
		`workdir = lower(MUSTER_NODE)`:           "cannot compute with it",
		`workdir = MUSTER_INDEX == 0 ? "a" : ""`: "cannot compute with it",
		`require = { rack = MUSTER_NODE }`:       "works only in command, env, workdir",
		`workdir = file("/x")`:                   `no function named "file"`,
		`workdir = var.dir`:                      "var.dir has no variable block",
		"count =\u00a01":                         `Invalid character "\u00a0"`,
		`workdir = 'x'`:                          "Single quotes",
	} {
		t.Run(line, func(t *testing.T) { wantFault(t, inTask(`command = "true"`, line), nil, "j.hcl:4: ", cause) })
	}
}

func TestFaultsInTheOutline(t *testing.T) {
	task := "task \"t\" { command = \"true\" }\n"
	for _, c := range []struct{ text, place, cause string }{
		{"", "j.hcl: ", "there is no job"},
		{"gpus = 1\n", "j.hcl:1: ", "outside any block"},
		{"jobs \"j\" {}\n", "j.hcl:1: ", "did you mean job?"},
		{"job {\n" + task + "}\n", "j.hcl:1: ", "takes one name"},
		{"job \"j\" {}\n", "j.hcl:1: ", "at least one task"},
		{"job \"a b\" {\n" + task + "}\n", "j.hcl:1: ", "not a valid name"},
		{"job \"j\" {\n" + task + task + "}\n", "j.hcl:3: ", "another task has this name"},
		{"job \"j\" {\n" + task + "gpus = 1\n}\n", "j.hcl:3: ", "gpus belongs in a task block"},
		{"job \"j\" {\n" + task + "schedule = 1\n}\n", "j.hcl:3: ", `unknown attribute "schedule"`},
		{strings.Replace(aGang, "PyTorch", "torch", 1), "j.hcl:2: ", "pytorch, tensorflow"},
		{strings.Replace(aGang, "HOSTS_DATA_LOADER", "HOSTS_BOARD", 1), "j.hcl:8: ", "it has MUSTER_HOSTS_RANK, MUSTER_HOSTS_DATA_LOADER"},
		{strings.Replace(aGang, "LEADER_GANG", "LEADER_UI", 1), "j.hcl:16: ", `task "rank" has no MUSTER_LEADER_UI`},
		{strings.Replace(aSweep, "model]", "modle]", 1), "j.hcl:6: ", "did you mean model?"},
		{strings.Replace(aSweep, "model]", "lr * 2]", 1), "j.hcl:6: ", "cannot compute with it"},
		{"job \"j\" {\n" + task + "priority = 101\n}\n", "j.hcl:3: ", "not from 0 to 100"},
		{"job \"j\" {\n" + task + "env = { P = MUSTER_PORT_UI }\n}\n", "j.hcl:3: ", `task "t" has no MUSTER_PORT_UI`},
		{"job \"j\" {\n" + task, "j.hcl:1: ", "no closing brace"},
		{inTask(), "j.hcl:2: ", "needs a command"},
		{inTask(`command = "true"`) + inTask(), "j.hcl:6: ", "the first is on line 1"},
	} {
		t.Run(c.cause, func(t *testing.T) { wantFault(t, c.text, nil, c.place, c.cause) })
	}
}

func TestSeveralFaultsAtOnce(t *testing.T) {
	for text, want := range map[string][]int{
		inTask(`comand = "true"`, `cpus = "x"`, `count = 1`, `memory = 1`):               {3, 4, 6},
		"job \"j\" {\ntask \"a\" {}\ntask \"b\" { command = \"x\" }\ntask \"c\" {}\n}\n": {2, 4},
	} {
		_, err := read(text, nil)
		faulty, _ := errors.AsType[*jobspec.Error](err)
		var lines []int
		for _, fault := range faulty.Faults {
			lines = append(lines, fault.Line)
		}
		if !cmp.Equal(lines, want) {
			t.Errorf("got %v, want faults on lines %v", err, want)
		}
	}
}

const withVariables = `variable "tag" {}
variable "n" {
  type        = number
  description = "how many"
  default     = 1
}
variable "fast" { default = false }
variable "extra" { default = [] }
job "j" {
  task "t" {
    count   = max(var.n, 2)
    command = concat(["run", upper(var.tag), var.fast ? "-f" : "-s", join("/", [MUSTER_SCRATCH, var.n])], var.extra)
  }
}
`

func TestVariables(t *testing.T) {
	for want, values := range map[string]map[string]string{
		"2: run 007 -s ${MUSTER_SCRATCH}/1":         {"tag": "007"},
		"3: run ${X} \" -f ${MUSTER_SCRATCH}/3 a 5": {"tag": `${x} "`, "n": "3", "fast": "true", "extra": `["a", 5]`},
	} {
		task := mustRead(t, withVariables, values).Tasks[0]
		if got := fmt.Sprintf("%d: %s", *task.Count, strings.Join(task.Command.Args, " ")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	wantFault(t, withVariables, nil, "j.hcl:1: ", "pass --var tag=")
	wantFault(t, withVariables, map[string]string{"tag": "", "fsat": "1"}, "j.hcl: ", "no such variable; did you mean fast?")
	wantFault(t, withVariables, map[string]string{"tag": "", "n": "x"}, "j.hcl:2: ", "--var n: a number is required")
	wantFault(t, withVariables, map[string]string{"tag": "", "n": "1e99999999"}, "j.hcl:2: ", "out of range")
	wantFault(t, withVariables, map[string]string{"tag": "", "extra": "a b"}, "j.hcl:8: ", "write a list as")
	wantFault(t, `variable "b" { default = var.n }`+"\n"+withVariables, map[string]string{"tag": ""}, "j.hcl:1: ", "cannot use another variable")
	wantFault(t, `variable "b" { defualt = 1 }`, nil, "j.hcl:1: ", `Did you mean "default"?`)
}

func TestLimits(t *testing.T) {
	repeat := strings.Repeat
	big := "variable \"big\" { default = \"" + repeat("x", 10_000) + "\" }\n"
	var tasks strings.Builder
	for i := range structs.MaxTasks + 1 {
		fmt.Fprintf(&tasks, "task \"t%d\" { command = \"true\" }\n", i)
	}
	for name, c := range map[string]struct{ text, cause string }{
		"size":             {repeat("#", structs.MaxSpecBytes+1), "at most 1MiB"},
		"tasks":            {"job \"j\" {\n" + tasks.String() + "}\n", "at most 64 tasks"},
		"lines":            {inTask("command = <<EOT\n" + repeat("x\n", 40_000) + "EOT"), "at most 30000 words"},
		"elements":         {big + inTask(`command = split("", "${var.big}x")`), "at most 10000 elements"},
		"blocks":           {repeat("a {\n", 1000), "64 deep"},
		"brackets":         {inTask("count = " + repeat("[)", 1000)), "64 deep"},
		"templates":        {inTask("count = " + repeat(`"${`, 1000)), "64 deep"},
		"directives":       {inTask(`command = "` + repeat("%{if true}", 1000) + `"`), "64 deep"},
		"negations":        {inTask("count = (" + repeat("-\n", 1000) + "1)"), "64 deep"},
		"sums":             {inTask("count = 1" + repeat("+(1)", 1000)), "64 deep"},
		"conditions":       {inTask("count = " + repeat("true?1:", 1000) + "1"), "64 deep"},
		"indexes":          {inTask("count = x" + repeat("[*]", 1000)), "64 deep"},
		"loops":            {inTask(`command = [for x in [1] : x]`), "no loops"},
		"template loops":   {inTask(`command = "%{for x in [1]}x%{endfor}"`), "no loops"},
		"huge numbers":     {inTask(`command = ["x", 1e600000000]`), "out of range"},
		"huge in a string": {inTask(`count = "1e600000000" + 1`), "out of range"},
		"huge argument":    {inTask(`count = ceil("1e600000000")`), "out of range"},
		"infinity":         {inTask(`count = 1 / 0`), "out of range"},
		"copies":           {big + inTask(`command = "`+repeat("${var.big}", 200)+`"`), "limit of 1MiB"},
		"products":         {big + inTask(`command = join(var.big, split("", var.big))`), "limit of 1MiB"},
	} {
		t.Run(name, func(t *testing.T) { wantFault(t, c.text, nil, "j.hcl", c.cause) })
	}
	t.Run("long lists are not deep", func(t *testing.T) {
		if got := mustRead(t, inTask("command = ["+repeat("-1, ", 1000)+"]"), nil).Tasks[0].Command.Args; len(got) != 1000 {
			t.Errorf("got %d arguments", len(got))
		}
	})
}

// FuzzRead checks that no file causes a panic, and that what is accepted is valid.
func FuzzRead(f *testing.F) {
	f.Add(everything)
	f.Add(aGang)
	f.Add(aSweep)
	f.Add(strings.Replace(withVariables, `"tag" {}`, `"tag" { default = "x" }`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		if spec, err := read(text, nil); err == nil && spec.Normalize() != nil {
			t.Errorf("accepted a spec with this fault: %v", spec.Normalize())
		}
	})
}
