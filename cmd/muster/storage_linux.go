package main

import (
	"log/slog"
	"os"
)

// localStorage makes the storage of a cluster on this machine, which outlasts the
// cluster. Where it cannot, there is none, and only jobs that need it are refused.
func localStorage(logger *slog.Logger) string {
	folder, err := dataDirOr("", "output")
	if err == nil {
		err = os.MkdirAll(folder, 0o755)
	}
	if err != nil {
		logger.Warn("jobs will have no MUSTER_OUTPUT", "error", err)
		return ""
	}
	return folder
}
