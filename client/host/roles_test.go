package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/client/isolate"
	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
	"github.com/muster/muster/structs/wire"
)

var thisMachine = sync.OnceValues(func() (*nodeenv.Machine, error) {
	return nodeenv.Discover(context.Background(), nodeenv.Options{})
})

// discover returns a copy whose fields a test can replace.
func discover(t testing.TB) *nodeenv.Machine {
	found, err := thisMachine()
	must(t, err)
	return new(*found)
}

func readLayout(t testing.TB, dataDir string) (layout isolate.Layout) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dataDir, "keeper", "cgroups"))
	must(t, err)
	must(t, format.KeeperProtocol.Load(data, &layout))
	return layout
}

func self(t testing.TB) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

// hog fills some MiB of memory, prints its pid, and waits to be killed.
func hog(mib string) {
	size, _ := strconv.Atoi(mib)
	memory, err := unix.Mmap(-1, 0, size<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	fmt.Println(os.Getpid())
	time.Sleep(time.Hour)
}

// doomedAgent runs a daemon on an ephemeral machine, and waits to be killed.
func doomedAgent(folder string) {
	m, err := Open(context.Background(), Config{Name: "n1", DataDir: folder, Ephemeral: true})
	if err != nil {
		panic(err)
	}
	spec := &structs.JobSpec{SubmitDir: folder, Tasks: []structs.TaskSpec{{
		Command: structs.Command{Shell: "setsid sleep 600 & echo $$ $! >new; mv new pids; wait"},
	}}}
	if err := spec.Normalize(); err != nil {
		panic(err)
	}
	l := agent.Launch{Job: wire.Job{Account: launch.Self(), Spec: spec}}
	l.Grant = structs.Grant{Share: 100, Memory: []structs.NUMAMemory{{Bytes: structs.GiB}}}
	m.Do(agent.Orders{Lease: m.Uptime().Add(structs.Hour), Start: []agent.Launch{l}})
	time.Sleep(time.Hour)
}
