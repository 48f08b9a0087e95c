// Package testenv gives tests what they need from the machine they run on, or
// skips them and says what it lacks.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Missing skips a test for want of something. CI provides everything but a GPU,
// so there the test fails.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must not skip this test: %s", why)
	}
	t.Skip(why)
}

// Root skips a test that is not run as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "it needs root")
	}
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "it needs "+name+" on PATH")
	}
	return path
}

// Data returns the path of a file among the public data sets, which are in
// $MUSTER_TEST_DATA, or else in shared/data beside the checkout.
func Data(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("MUSTER_TEST_DATA")
	if folder == "" {
		folder = filepath.Join(Checkout(t), "..", "shared", "data")
	}
	path := filepath.Join(folder, name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "it needs the public data set "+name+" under $MUSTER_TEST_DATA")
	}
	return path
}

// Checkout returns the folder that holds go.mod.
func Checkout(t testing.TB) string {
	t.Helper()
	folder, err := os.Getwd()
	for err == nil && folder != "/" {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
		folder = filepath.Dir(folder)
	}
	Missing(t, "it needs to run inside the checkout")
	return ""
}

// patience is long, because it only matters to a test that is about to fail.
const patience = 90 * time.Second

// Eventually waits for a condition, and fails the test if it never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for this in vain: %s", patience, what)
		}
		time.Sleep(pause)
	}
}
