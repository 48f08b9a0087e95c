package fleet

import (
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/structs"
)

const cleanFile = "name,cpus,memory,gpus,gpu_model,numa,rack\nn1,6,9GiB,4,H100,2,r1\nn2,2,1GiB,,,,\n"

func TestANodeOffersWhatItsRowSays(t *testing.T) {
	nodes, err := ReadNodes(strings.NewReader(cleanFile))
	if err != nil {
		t.Fatal(err)
	}
	h := nodes[0].Hardware
	if h.NUMA[1].CPUs.String() != "3-5" || h.Memory() != 9*structs.GiB || h.GPUs[1].NUMA != 0 || h.GPUs[2].NUMA != 1 ||
		nodes[0].Labels["rack"] != "r1" || len(nodes[1].Hardware.GPUs) != 0 {
		t.Errorf("got %+v", nodes)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _ := ReadNodes(strings.NewReader(cleanFile))
	for name, file := range map[string]string{
		"a byte-order mark and CRLF": "\ufeff" + strings.ReplaceAll(cleanFile, "\n", "\r\n"),
		"semicolons":                 strings.ReplaceAll(cleanFile, ",", ";"),
		"tabs":                       strings.ReplaceAll(cleanFile, ",", "\t"),
		"a title and empty rows":     "Our \"fleet\"\n,,\n" + cleanFile + ",,,\n\n",
		"another case and order":     "Rack, GPU Model,NUMA,Name,CPUs,Memory,GPUs\nr1,H100,2, n1 ,6.0,9 gb,4\n,,,n2,2,1g\n",
	} {
		if got, err := ReadNodes(strings.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadFilesNameTheirLine(t *testing.T) {
	for file, want := range map[string]string{
		"name,cpus\nn1,2\n":                    "header with the columns name, cpus, memory",
		"name,cpus,memory,gpu\n":               `line 1: column "gpu" is unknown`,
		"name,cpus,memory\n":                   "lists no nodes",
		"name,cpus,memory\n\nn1,2,4096\n":      "line 3: memory: 4096 has no unit",
		"name,cpus,memory\nn1,1.5,1G\n":        "line 2: cpus",
		"name,cpus,memory\nn1,1,1,5G\n":        `line 2: "5G" is in a column that has no name`,
		"name,cpus,memory\nn1,1,1G\nn1,1,1G\n": "line 3: an earlier row",
	} {
		if _, err := ReadNodes(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}
