// Package training runs real training frameworks on real clusters. The tests of PyTorch
// need the build tag training, and those of the other libraries the tag frameworks.
package training

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/test/rig"
)

// patience is long, because it only matters to a test that is about to fail.
const patience = 6 * time.Minute

// The programs are built in, so that the tests need no checkout.
//
//go:embed testdata/*.py
var programs embed.FS

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is a [rig.Cluster] with storage, and its admin at a terminal.
type cluster struct {
	*rig.Cluster
	t   *testing.T
	ctx context.Context
	dir string // where the admin is; at first, beside the programs
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	// It outlasts t.Context(), for the use of cleanups.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, dir: t.TempDir()}
	folder, err := fs.Sub(programs, "testdata")
	check(t, err)
	check(t, os.CopyFS(c.dir, folder))
	binary, err := rig.Binary(ctx, t.TempDir())
	check(t, err)
	c.Cluster, err = rig.Start(ctx, rig.Options{Binary: binary, Servers: 1, Init: []string{"--node-lease", "10s", "--storage", t.TempDir()}})
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(rig.Logs(c.Processes()))
		}
		check(t, c.Close())
	})
	return c
}

// addNodes adds nodes that all offer this machine's CPUs, so their tasks must ask for
// shares. Each has an address and ports of its own.
func (c *cluster) addNodes(count int, flags ...string) {
	c.t.Helper()
	const ports = 4
	for range count {
		free, err := rig.FreeAddress(ports)
		check(c.t, err)
		number := len(c.Clients) + 1
		own := []string{"--advertise", fmt.Sprint("127.0.0.", number), "--ports", structs.Span(int(free.Port()), ports).String()}
		_, err = c.AddClient(c.ctx, fmt.Sprint("n", number), slices.Concat(own, flags)...)
		check(c.t, err)
	}
}

// try runs muster, and returns all that it printed.
func (c *cluster) try(args ...string) (string, error) {
	cmd := exec.CommandContext(c.ctx, c.Binary, args...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), sdk.ConfigVariable+"="+c.ConfigPath())
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	return stdout.String() + stderr.String(), err
}

func (c *cluster) muster(args ...string) string {
	c.t.Helper()
	output, err := c.try(args...)
	if err != nil {
		c.t.Fatalf("muster %q: %v\n%s", args, err, output)
	}
	return output
}

// run runs a job of a framework, given its tasks as a job file spells them.
func (c *cluster) run(framework string, tasks ...string) string {
	c.t.Helper()
	job := fmt.Sprintf("job \"test\" {\nframework = %q\n%s}\n", framework, strings.Join(tasks, ""))
	check(c.t, os.WriteFile(filepath.Join(c.dir, "job.hcl"), []byte(job), 0o644))
	return c.muster("run", "job.hcl")
}

// task spells a task that has one instance on each of some nodes.
func task(name string, nodes int, command string, attributes ...string) string {
	return fmt.Sprintf("task %q {\ncount = %d\nper_node = 1\ncpus = 0.5\nmemory = \"6GiB\"\ncommand = [\"%s\"]\n%s\n}\n",
		name, nodes, strings.Join(strings.Fields(command), `", "`), strings.Join(attributes, "\n"))
}

var result = regexp.MustCompile(`rank (\d+) ends with weights (\w+)`)

// expectAgreement checks that each of so many ranks has printed the same weights.
func expectAgreement(t *testing.T, output string, ranks int) {
	t.Helper()
	seen, weights := map[string]bool{}, map[string]bool{}
	for _, match := range result.FindAllStringSubmatch(output, -1) {
		seen[match[1]], weights[match[2]] = true, true
	}
	if len(seen) != ranks || len(weights) != 1 {
		t.Errorf("%d ranks should end with equal weights, and ranks %v ended with %v:\n%s", ranks, seen, weights, output)
	}
}

// findMissing returns the reason why python3 cannot import a module, or nil.
func findMissing(module string) error {
	if exec.Command("python3", "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))", module).Run() != nil {
		return fmt.Errorf("it needs a python3 on PATH that has %s", module)
	}
	return nil
}
