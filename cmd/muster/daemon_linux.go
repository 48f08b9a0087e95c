package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/identity"
)

// heapFloorBytes is how much garbage a busy daemon may keep beyond Go's default. A
// small heap would otherwise be collected many times a second.
const heapFloorBytes = 256 << 20

// runDaemon gives a daemon its logger and its profile. Being told to stop is no error.
func runDaemon(cmd *cobra.Command, run func(ctx context.Context, logger *slog.Logger) error) error {
	options := &slog.HandlerOptions{Level: slog.LevelInfo}
	if os.Getenv("MUSTER_DEBUG") != "" {
		options.Level = slog.LevelDebug
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	slog.SetDefault(logger)
	// A daemon outlives the reader of its log. Ignoring the signal instead would pass
	// that on to tasks.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if path := os.Getenv("MUSTER_CPU_PROFILE"); path != "" {
		profile, err := os.Create(path)
		if err != nil {
			return fmt.Errorf("MUSTER_CPU_PROFILE: %w", err)
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx := cmd.Context()
	err := run(ctx, logger)
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}

// raiseHeapFloor makes collections rarer until undo is called, unless the operator
// has tuned them. The collector counts the ballast as live, but it is never touched
// and so takes no memory itself.
func raiseHeapFloor() (undo func()) {
	var ballast []byte
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, heapFloorBytes)
	}
	return func() { runtime.KeepAlive(ballast) }
}

// dataDirOr returns the --data-dir that was given, or else the default for a daemon.
func dataDirOr(given, daemon string) (string, error) {
	switch state := os.Getenv("XDG_STATE_HOME"); {
	case given != "":
		return filepath.Abs(given)
	case filepath.IsAbs(state):
		return filepath.Join(state, "muster", daemon), nil
	case os.Geteuid() == 0 && daemon == "server":
		return "/var/lib/muster", nil
	case os.Geteuid() == 0:
		return "/var/lib/muster-" + daemon, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for a data directory (%w): name one with --data-dir", err)
	}
	return filepath.Join(home, ".local", "state", "muster", daemon), nil
}

// withJoinToken calls start with the token in the file at path, or with nil. A
// file that is gone or spoiled matters only to a daemon that is yet to join.
func withJoinToken(path string, kind structs.TokenKind, advice string, start func(*identity.Token) error) error {
	if _, err := identity.ParseToken(path); err == nil {
		return errors.New("--join takes the name of a file that holds the token, since anyone on this machine can read a command line")
	}
	token, unreadable := readJoinToken(path, kind)
	err := start(token)
	switch {
	case !errors.Is(err, identity.ErrNotJoined):
		return err
	case path != "":
		return unreadable
	}
	return fmt.Errorf("%w: %s", err, advice)
}

func readJoinToken(path string, kind structs.TokenKind) (*identity.Token, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--join: %w", err)
	}
	defer file.Close()
	token, err := identity.ReadToken(file, kind)
	if err != nil {
		return nil, fmt.Errorf("--join %s: %w", path, err)
	}
	return token, nil
}
