//go:build guest

package guest

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/test/testenv"
)

var inside = flag.Bool("inside", false, "this is the guest: run the tests that are for it")

func TestMain(m *testing.M) {
	flag.Parse()
	selection := "test.skip"
	if *inside {
		selection = "test.run"
	}
	if err := flag.Set(selection, "^TestInside"); err != nil {
		panic(err)
	}
	m.Run()
}

// machine has two sockets, each a NUMA node with two cores of two threads.
const machine = `-accel tcg,thread=multi -M q35 -cpu Nehalem -m 2G -smp 8,sockets=2,cores=2,threads=2
	-object memory-backend-ram,id=m0,size=1G -numa node,nodeid=0,cpus=0-3,memdev=m0
	-object memory-backend-ram,id=m1,size=1G -numa node,nodeid=1,cpus=4-7,memdev=m1
	-nodefaults -nic none -display none -serial stdio -no-reboot`

func TestGuest(t *testing.T) {
	kernel := os.Getenv("MUSTER_TEST_KERNEL")
	if kernel == "" {
		testenv.Missing(t, "it needs the path of an x86-64 Linux kernel in $MUSTER_TEST_KERNEL")
	}
	qemu := testenv.Program(t, "qemu-system-x86_64")
	args := append(strings.Fields(machine), "-kernel", kernel, "-initrd", pack(t), "-append", "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off")

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	console, err := exec.CommandContext(ctx, qemu, args...).CombinedOutput()
	t.Logf("the guest's console:\n%s", console)
	must(t, err)
	for _, suite := range []string{"delegated", "crowded", "jobs"} {
		if !strings.Contains(string(console), "suite "+suite+": passed") {
			t.Errorf("the suite %q did not pass", suite)
		}
	}
}

// pack builds the guest's files, and returns their archive.
func pack(t *testing.T) string {
	folder := t.TempDir()
	root, archive := filepath.Join(folder, "root"), filepath.Join(folder, "initrd.cpio")
	must(t, os.MkdirAll(filepath.Join(root, "bin"), 0o755))
	run := func(dir string, argv ...string) {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOARCH=amd64")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", argv, err, output)
		}
	}
	checkout := testenv.Checkout(t)
	run(checkout, "install", "test/guest/init.sh", root+"/init")
	run(checkout, "install", testenv.Program(t, "busybox"), root+"/bin/busybox")
	run(checkout, "go", "build", "-ldflags=-s", "-o", root+"/bin/", "./cmd/muster")
	run(checkout, "go", "test", "-c", "-ldflags=-s", "-tags=guest", "-o", root+"/bin/", "./client/host", "./test/guest")
	run(root, "sh", "-c", `chmod -R a+rX . && find . | "$0" -o -H newc -R 0:0 >"$1"`, testenv.Program(t, "cpio"), archive)
	return archive
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
