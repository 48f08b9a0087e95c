package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// BinaryVariable names a muster that is already built, for a machine with no Go
// toolchain or no checkout.
const BinaryVariable = "MUSTER_TEST_BINARY"

// Binary returns the absolute path of the muster to run: the one that
// [BinaryVariable] names, or else a new build of the checkout in dir.
func Binary(ctx context.Context, dir string) (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return filepath.Abs(path)
	}
	path := filepath.Join(dir, "muster")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, "github.com/muster/muster/cmd/muster")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building muster (or set $%s): %w\n%s", BinaryVariable, err, output)
	}
	return path, nil
}
