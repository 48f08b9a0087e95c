// Package e2e tests the muster program as its users run it: real servers, clients
// and tasks, driven through the command line.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/muster/muster/test/rig"
)

var buildDir string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are CPUs.
	err := flag.Set("test.parallel", "8")
	if err == nil {
		buildDir, err = os.MkdirTemp("", "muster-build")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	// `go test` reuses a result until a file that the test looked at changes, and
	// knows nothing of what a build in another process reads.
	if os.Getenv(rig.BinaryVariable) == "" {
		for _, folder := range []string{"cmd", "server", "client", "fsm", "nodeenv", "structs"} {
			err := filepath.Walk(filepath.Join("..", "..", folder), func(_ string, _ fs.FileInfo, err error) error { return err })
			if err != nil {
				return "", fmt.Errorf("%w: run the test in the checkout, or set $%s", err, rig.BinaryVariable)
			}
		}
	}
	return rig.Binary(context.Background(), buildDir)
})

func binary(t *testing.T) string {
	t.Helper()
	path, err := build()
	check(t, err)
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
