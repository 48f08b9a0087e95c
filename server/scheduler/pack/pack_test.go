package pack_test

import (
	"testing"

	"github.com/muster/muster/server/scheduler/pack"
	"github.com/muster/muster/structs"
)

const gpu = structs.WholeGPU

var fleet = pack.Fleet{"A100": 900 * gpu, "T4": 100 * gpu}

func ask(cpus, gibibytes int, gpus structs.MilliGPU) structs.Amounts {
	return structs.Amounts{CPUs: structs.MilliCPU(cpus) * structs.WholeCPU, Memory: structs.Bytes(gibibytes) * structs.GiB, GPUs: gpus}
}

// node is a ledger with this much free.
func node(cpus, gibibytes int, gpus ...structs.MilliGPU) *structs.Ledger {
	pool, _ := structs.ParseCPUSet(structs.Span(0, cpus).String())
	return &structs.Ledger{Pool: pool, Memory: []structs.Bytes{structs.Bytes(gibibytes) * structs.GiB}, GPUs: gpus}
}

func cost(t *testing.T, d *pack.Demand, model string, ledger *structs.Ledger, request structs.Amounts) pack.Cost {
	t.Helper()
	added, holds := d.Scores(fleet)[model].Added(ledger, request)
	if !holds {
		t.Fatalf("%+v does not hold %+v", ledger, request)
	}
	return added
}

func TestTheCheaperNodeSuitsWhatHasArrived(t *testing.T) {
	for name, c := range map[string]struct {
		usual, request structs.Amounts
		better, worse  *structs.Ledger
	}{
		"a fraction leaves room for the usual one":  {ask(1, 1, 400), ask(1, 1, 200), node(8, 8, 600), node(8, 8, 500)},
		"or for another, if that is usual":          {ask(1, 1, 300), ask(1, 1, 200), node(8, 8, 500), node(8, 8, 600)},
		"a fraction uses what would go to waste":    {ask(1, 1, 810), ask(1, 1, 150), node(8, 8, gpu, 190), node(8, 8, gpu)},
		"CPUs stay beside free GPUs":                {ask(8, 1, gpu), ask(8, 1, 0), node(32, 8, gpu), node(10, 8, gpu)},
		"memory stays beside free GPUs":             {ask(1, 64, gpu), ask(1, 64, 0), node(8, 256, gpu), node(8, 80, gpu)},
		"a frugal task rescues a stranded GPU":      {ask(8, 1, gpu), ask(1, 1, gpu), node(2, 8, gpu), node(8, 8, gpu)},
		"a pair of GPUs is kept for those who pair": {ask(1, 1, 2*gpu), ask(1, 1, gpu), node(8, 8, gpu, gpu, gpu), node(8, 8, gpu, gpu)},
	} {
		var d pack.Demand
		d.Observe(c.usual, nil, 100)
		if better, worse := cost(t, &d, "T4", c.better, c.request), cost(t, &d, "T4", c.worse, c.request); better >= worse {
			t.Errorf("%s: it costs %d, against %d", name, better, worse)
		}
	}
}

func TestAScarceModelIsDearUntilItsDemandFades(t *testing.T) {
	var d pack.Demand
	one := ask(1, 1, gpu)
	premium := func() pack.Cost {
		return cost(t, &d, "T4", node(8, 8, gpu), one) - cost(t, &d, "A100", node(8, 8, gpu), one)
	}
	// A tenth of the GPUs are T4s, so a tenth of the demand fills them.
	d.Observe(one, structs.GPUModels{"t4"}, 20)
	d.Observe(one, structs.GPUModels{"A100"}, 20)
	d.Observe(one, nil, 160)
	if premium() < pack.GPU/4 {
		t.Errorf("a T4 costs only %d more", premium())
	}
	if d.Observe(one, nil, 1_000_000); premium() < pack.GPU/8 {
		t.Errorf("after one sweep, a T4 costs only %d more", premium())
	}
	for range 100_000 {
		d.Observe(one, nil, 1)
	}
	if premium() != 0 {
		t.Errorf("a T4 still costs %d more", premium())
	}
}

func TestWithoutGPUDemandOnlyTotalsCount(t *testing.T) {
	var d pack.Demand
	d.Observe(ask(1, 1, 0), nil, 100)
	scores := d.Scores(fleet)
	if scores != nil {
		t.Fatalf("got %v", scores)
	}
	for request, want := range map[structs.Amounts]bool{
		ask(4, 4, gpu): true, ask(1, 1, 0): true, ask(1, 1, 600): true,
		ask(5, 4, gpu): false, ask(4, 5, gpu): false, ask(1, 1, 2*gpu): false,
	} {
		if added, holds := scores["T4"].Added(node(4, 4, 500, gpu, 500, -gpu), request); holds != want || added != 0 {
			t.Errorf("%+v: got %d and %v", request, added, holds)
		}
	}
}
