package consensus

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// The libraries report each failed message to a server that is down, and warn of
// every ordinary election. The node logs those events once, in its own words, so
// the libraries' lines are for debugging, except errors that are not routine.
var routineErrors = []string{
	"failed to heartbeat to", "failed to appendEntries to", "failed to pipeline appendEntries",
	"failed to start pipeline replication to", "failed to make requestVote RPC", "failed to decode incoming command",
	"failed to flush response", "failed to accept connection", "peer has newer term", "Error when computing next state",
	"Failed to reconcile current state", "failed to add raft",
	"failed to get log", // how a leader finds that a follower needs a snapshot
}

// libraryLogger returns a logger for Raft or autopilot.
func libraryLogger(logger *slog.Logger) hclog.Logger {
	library := hclog.NewInterceptLogger(&hclog.LoggerOptions{Name: "raft", Output: io.Discard, Level: hclog.Off})
	library.RegisterSink(sink{logger})
	return library
}

type sink struct{ logger *slog.Logger }

func (s sink) Accept(name string, theirs hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if theirs == hclog.Error && !routine(message) {
		level = slog.LevelError
	}
	if !s.logger.Enabled(context.Background(), level) {
		return
	}
	attrs := []slog.Attr{slog.String("message", message)}
	for i := 0; i+1 < len(args); i += 2 {
		attrs = append(attrs, slog.String(fmt.Sprint(args[i]), fmt.Sprint(args[i+1])))
	}
	s.logger.LogAttrs(context.Background(), level, name, attrs...)
}

func routine(message string) bool {
	for _, start := range routineErrors {
		if strings.HasPrefix(message, start) {
			return true
		}
	}
	return false
}

// gossipLogger returns a logger for serf and memberlist.
func gossipLogger(logger *slog.Logger) *log.Logger {
	return slog.NewLogLogger(logger.Handler(), slog.LevelDebug)
}
