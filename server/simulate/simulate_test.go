package simulate_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/server/simulate"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/fleet"
)

// cluster has nodes n1, n2 and so on, with so many GPUs each.
func cluster(gpus ...int) (nodes []structs.NodeProfile) {
	for i, n := range gpus {
		nodes = append(nodes, fleet.Shape{CPUs: 64, Memory: 512 * structs.GiB, GPUs: n, NUMANodes: 1}.Profile(fmt.Sprint("n", i+1)))
	}
	return nodes
}

func read(t *testing.T, file string) []simulate.Job {
	t.Helper()
	jobs, err := simulate.ReadJobs(strings.NewReader(file), "")
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func run(t *testing.T, config simulate.Config) *simulate.Replay {
	t.Helper()
	replay, err := simulate.Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return replay
}

func expectPlacements(t *testing.T, replay *simulate.Replay, want ...string) {
	t.Helper()
	var got []string
	for p := range replay.Placements {
		text := fmt.Sprintf("%s.%d %v %v-", p.Job.Name, p.Index, p.GPUs, p.Start.Std().Seconds())
		if p.End != simulate.Endless {
			text += fmt.Sprint(p.End.Std().Seconds())
		}
		got = append(got, text)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJobsEndByThemselvesOrAtTheirLimits(t *testing.T) {
	replay := run(t, simulate.Config{Nodes: cluster(2), Jobs: read(t, `name,submit,duration,gpus,count,time_limit,queue
		endless,20,,2
		gang,10,1000,1,2,70
		first,0,10,2
		huge,0,1,3
		astray,0,1,1,,,nowhere`)})
	expectPlacements(t, replay, "first.0 [0 1] 0-10", "gang.0 [0] 10-110", "gang.1 [1] 10-110", "endless.0 [0 1] 110-")
	report := replay.Report()
	if want := (simulate.Fates{Total: 5, Succeeded: 1, TimedOut: 1, Running: 1, Waiting: 1, Refused: 1}); report.Jobs != want {
		t.Errorf("got %+v, want %+v", report.Jobs, want)
	}
	if report.All.Wait != (simulate.Waits{Mean: 30, P95: 90, Max: 90}) || report.Utilization[0].Mean != 1 {
		t.Errorf("got %+v and %+v", report.All, report.Utilization)
	}
	if o := report.Obstacles; len(o) != 2 || !strings.Contains(o[0].Reason, "too few GPUs") || !strings.Contains(o[1].Reason, `queue "nowhere"`) {
		t.Errorf("got %+v", o)
	}
}

func TestAPreemptedJobGetsItsGraceAndStartsAgain(t *testing.T) {
	replay := run(t, simulate.Config{
		Nodes:  cluster(1),
		Queues: []structs.QueueSpec{{Name: "owner", Guarantee: structs.Amounts{GPUs: structs.WholeGPU}}, {Name: "guest"}},
		Jobs:   read(t, "name,submit,duration,gpus,queue\nborrows,0,5000,1,guest\nreturns,3570,100,1,owner"),
	})
	expectPlacements(t, replay, "borrows.0 [0] 0-3600", "returns.0 [0] 3600-3700", "borrows.0 [0] 3700-8700")
	guest, owner := replay.Report().Queues[0], replay.Report().Queues[1]
	if guest.Preemptions != 1 || guest.LostHours != 1 || guest.Wait.Mean != 100 || owner.Fairness.BelowGuaranteeSeconds != 30 {
		t.Errorf("got %+v and %+v", guest, owner.Fairness)
	}
}

func TestWithNoWaitEachJobHasOneTryInFileOrder(t *testing.T) {
	replay := run(t, simulate.Config{Nodes: cluster(3), NoWait: true, Jobs: read(t, `name,submit,duration,gpus,priority
		a,0,5,2,0
		b,0,5,2,100
		c,0,9,1,50
		d,5,,2,50`)})
	expectPlacements(t, replay, "a.0 [0 1] 0-5", "c.0 [2] 0-9", "d.0 [0 1] 5-")
	if dropped := replay.Report().Jobs.Dropped; dropped != 1 {
		t.Errorf("%d jobs were dropped", dropped)
	}
}

func TestPublishedTracesReadLikeOurOwn(t *testing.T) {
	for published, own := range map[string]string{
		`name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
		a,3152,1024,1,460,T4|P100,LS,Running,10,100,40
		b,0,0,0,0,,BE,Pending,20,25,`: "name,submit,duration,cpus,memory,gpus,gpu_model\na,10,60,3.152,1G,0.46,T4|P100\nb,20,5,0,0G",

		"name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,8000,512,4,1000": "name,cpus,memory,gpus\na,8,512MiB,4",

		`timestamp,duration,num_gpus,gpu_time,cluster
		2017-10-09 07:01:55,66.0,12,792.0,red
		2017-10-09 07:00:55,60.0,8,480.0,blue`: "submit,duration,count,cpus,memory,gpus,user\n60,66,2,6,6G,6,red\n0,1m,1,8,8G,8,blue",
	} {
		if got, want := read(t, published), read(t, own); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestBadTracesNameTheirLine(t *testing.T) {
	for file, want := range map[string]string{
		"a,b\n1,2":               "no row of the file is a header",
		"name,gpu\n":             `line 1: column "gpu" is unknown`,
		"name\n":                 "lists no jobs",
		"name,submit\n\na,-1":    "line 3: submit",
		"name,duration\na,NaN":   "line 2: duration",
		"name,gpus\na,1.5":       "line 2: gpus: 1.5 is neither",
		"name,user\na,two words": "line 2: user",
		"timestamp,duration,num_gpus\n09/10/2017 07:01,1,1": "line 2: timestamp",
	} {
		if _, err := simulate.ReadJobs(strings.NewReader(file), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

// backlog is enough jobs of one size to keep a queue busy for some GPU-seconds.
func backlog(queue string, gpus, seconds, gpuSeconds int) (jobs []simulate.Job) {
	for i := range gpuSeconds / gpus / seconds {
		job := simulate.NewJob(queue)
		job.Queue, job.GPUs = queue, structs.MilliGPU(gpus)*structs.WholeGPU
		job.Duration = structs.Duration(seconds*(90+i*7%21)/100) * structs.Second
		jobs = append(jobs, job)
	}
	return jobs
}

func TestSaturatedQueuesShareByWeight(t *testing.T) {
	type work struct{ gpus, seconds int }
	for name, c := range map[string]struct {
		gpus         []int
		heavy, light work
		hours        int
	}{
		"like jobs":           {[]int{8, 8}, work{1, 600}, work{1, 600}, 6},
		"an uneven split":     {[]int{7}, work{1, 600}, work{1, 600}, 24},
		"unlike lengths":      {[]int{8, 2}, work{1, 900}, work{1, 7200}, 72},
		"larger in the heavy": {[]int{8, 8}, work{4, 1800}, work{1, 1200}, 72},
		"larger in the light": {[]int{8, 8}, work{1, 3600}, work{8, 1800}, 96},
	} {
		config := simulate.Config{Nodes: cluster(c.gpus...), Queues: []structs.QueueSpec{{Name: "heavy", Weight: 3}, {Name: "light"}}}
		quarter := 0
		for _, gpus := range c.gpus {
			quarter += gpus * c.hours * 3600 / 4 * 11 / 10
		}
		config.Jobs = append(backlog("heavy", c.heavy.gpus, c.heavy.seconds, 3*quarter), backlog("light", c.light.gpus, c.light.seconds, quarter)...)
		for _, limits := range []string{"no time limits", "time limits"} {
			used, until := map[string]float64{}, structs.Duration(c.hours)*structs.Hour
			for p := range run(t, config).Placements {
				used[p.Job.Queue] += float64(len(p.GPUs)) * float64(min(p.End, until)-min(p.Start, until))
			}
			ratio := used["heavy"] / used["light"]
			if t.Logf("%s, %s: %.3f to 1", name, limits, ratio); math.Abs(ratio/3-1) > 0.02 {
				t.Error("that is not within 2% of 3 to 1")
			}
			simulate.LimitTimes(config.Jobs, 2)
		}
	}
}

func TestTheReportKnowsWhatEachQueueWasDue(t *testing.T) {
	report := run(t, simulate.Config{
		Nodes: cluster(8),
		Queues: []structs.QueueSpec{
			{Name: "a", Weight: 3}, {Name: "b"}, {Name: "c", Weight: 0.1, Guarantee: structs.Amounts{GPUs: 2 * structs.WholeGPU}},
		},
		Jobs: read(t, "queue,gpus,submit\n"+strings.Repeat("a,1\nb,1\nc,1\n", 8)+"a,0,100"),
	}).Report()
	for i, want := range []float64{4.5, 1.5, 2} {
		if got := report.Queues[i]; math.Abs(got.Fairness.Due-want) > 1e-9 {
			t.Errorf("queue %s: got %+v, want %v due", got.Queue, got.Fairness, want)
		}
	}
}
