package structs

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// unit is an amount that users write.
type unit interface {
	Set(string) error
	fmt.Stringer
}

func TestUnitsAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		into       unit
		text, want string // want is the text of the value, or else part of the error
	}{
		{new(Bytes), "512MiB", "512MiB"},
		{new(Bytes), "4G", "4GiB"},
		{new(Bytes), " 4 gb ", "4GiB"},
		{new(Bytes), "4Gi", "4GiB"},
		{new(Bytes), "1.5g", "1536MiB"},
		{new(Bytes), "1025B", "1025B"},
		{new(Bytes), "4096", "has no unit"},
		{new(Bytes), "-1G", "not an amount"},
		{new(Bytes), "1,5G", "not an amount"},
		{new(Bytes), "9999999P", "above the limit"},
		{new(Duration), "90s", "1m30s"},
		{new(Duration), "4H", "4h"},
		{new(Duration), "2d 12h", "60h"},
		{new(Duration), "1.5d", "36h"},
		{new(Duration), "60", "not a duration"},
		{new(Duration), "-1h", "not a duration"},
		{new(Duration), "1e9d", "above the limit"},
		{new(MilliCPU), "0.3333", "0.333"},
		{new(MilliCPU), "0.0001", "smallest share"},
		{new(MilliGPU), "NaN", "not an amount"},
		{new(CPUSet), "8, 0-3,2\n", "0-3,8"},
		{new(CPUSet), "0-2000000000", "highest possible"},
		{new(Ranges), "9-5", "not a list"},
	} {
		err := c.into.Set(c.text)
		if err == nil && c.into.String() != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%T %q: got %v, %v; want %s", c.into, c.text, c.into, err, c.want)
		}
	}
}

func TestGPUModelsMatchWholeWords(t *testing.T) {
	for _, c := range []struct {
		name, model string
		want        bool
	}{
		{"H100", "NVIDIA H100 80GB HBM3", true},
		{"a100 80gb", "NVIDIA A100-SXM4-80GB", true},
		{"A10", "NVIDIA A100-SXM4-80GB", false},
		{"A100 80GB", "NVIDIA A100-SXM4-40GB", false},
		{"T4", "", false},
	} {
		if got := (GPUModels{c.name}).Match(c.model); got != c.want {
			t.Errorf("%q against %q: got %v", c.name, c.model, got)
		}
	}
}

func TestRequirements(t *testing.T) {
	for _, c := range []struct {
		text, value string
		want        bool
	}{
		{"r1", "R1", true}, {"r1", "", false}, {"!=r1", "", true}, {"!= r1", "r1", false},
		{">=2.0", "2", true}, {">=9.0", "12.0", true}, {">8.6", "8.10", true}, {"<8", "8.0", false},
		{">=2.0", "", false}, {"<2.0", "gfx942", false}, {"9", "9.0", true}, {"!=9", "9.0", false},
	} {
		r, err := ParseRequirement("x", c.text)
		if err != nil || r.Match(c.value) != c.want {
			t.Errorf("%q against %q: want %v (%v)", c.text, c.value, c.want, err)
		}
	}
}

func TestSpecErrorsNameTheirPlace(t *testing.T) {
	for task, want := range map[string]string{
		`{}`:                                     `task "main": command: a task needs a command`,
		`{"command":"x","name":"../x"}`:          `not a valid name`,
		`{"command":"x","count":1000001}`:        `count: a job has at most 1000000 instances`,
		`{"command":"x","gpus":1.5}`:             `gpus: 1.5 is neither`,
		`{"command":"x","gpu_model":"H100"}`:     `gpu_model: the task asks for no GPU`,
		`{"command":"x","memory":"1KiB"}`:        `memory: 1KiB is too little`,
		`{"command":"x","ports":{"a":1,"b":1}}`:  `port 1 is named twice`,
		`{"command":"x","env":{"MUSTER_X":"1"}}`: `Muster sets the variables`,
		`{"command":"x","require":{"a":">=b"}}`:  `compares numbers`,
		`{"command":"x"},{"command":"y"}`:        `another task has this name`,
	} {
		var spec JobSpec
		if err := json.Unmarshal([]byte(`{"tasks":[`+task+`]}`), &spec); err != nil {
			t.Fatal(err)
		}
		if err := spec.Normalize(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", task, err, want)
		}
	}
}
