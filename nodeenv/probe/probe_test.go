//go:build linux

package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/test/testenv"
)

// driver answers with its pid, and then does as it is told.
var driver = New("driver", func(order string, answer func(int)) error {
	fmt.Println("libraries chatter")
	answer(os.Getpid())
	switch order {
	case "fail":
		return errors.New("no such luck")
	case "exit":
		fmt.Fprintln(os.Stderr, "symbol lookup error\nand more")
		os.Exit(0)
	case "crash":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		fallthrough
	case "hang":
		time.Sleep(time.Hour)
	}
	return nil
})

var environment = New("environment", func(name string, answer func(string)) error {
	answer(os.Getenv(name))
	return nil
})

func TestEndings(t *testing.T) {
	for order, want := range map[string]string{
		"work":  "<nil>",
		"fail":  "no such luck",
		"exit":  "it crashed (exit status 0, symbol lookup error)",
		"crash": "it crashed (signal: killed)",
	} {
		pid, err := driver.Ask(t.Context(), order, time.Minute)
		if fmt.Sprint(err) != want || pid == 0 || pid == os.Getpid() {
			t.Errorf("%s: process %d gave %v, want %s", order, pid, err, want)
		}
	}
}

func TestHangIsCutShort(t *testing.T) {
	if _, err := driver.Ask(t.Context(), "hang", 200*time.Millisecond); err == nil || !strings.Contains(err.Error(), "it hung for 200ms") {
		t.Errorf("got %v", err)
	}
}

func TestCancellingKillsTheChild(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var child int
	err := driver.Follow(ctx, "hang", time.Hour, func(pid int) {
		child = pid
		cancel()
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	testenv.Eventually(t, "the child is gone", func() bool { return syscall.Kill(child, 0) != nil })
}

func TestChildSeesEveryDevice(t *testing.T) {
	for name, want := range map[string]string{"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": "1"} {
		t.Setenv(name, "1")
		if got, err := environment.Ask(t.Context(), name, time.Minute); got != want || err != nil {
			t.Errorf("%s is %q (%v), want %q", name, got, err, want)
		}
	}
}
