//go:build linux

package local

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/host"
	"github.com/muster/muster/client/launch"
)

const temporaryPrefix = "muster-local-"

// makeTemporary makes an ephemeral cluster's data directory. It first removes those
// that this account's killed ones have left, with their logs and scratch folders.
func makeTemporary(logger *slog.Logger) (string, error) {
	entries, _ := os.ReadDir(os.TempDir()) // it need not be listable
	for _, entry := range entries {
		folder := filepath.Join(os.TempDir(), entry.Name())
		if entry.IsDir() && strings.HasPrefix(entry.Name(), temporaryPrefix) && isOwn(folder) && host.Abandoned(filepath.Join(folder, clientFolder)) {
			if err := launch.Remove(folder); err != nil {
				logger.Warn("what a killed run left could not be removed", "error", err)
			}
		}
	}
	folder, err := os.MkdirTemp("", temporaryPrefix)
	if err != nil {
		return "", fmt.Errorf("cannot make a temporary folder (%w): set TMPDIR to one that you can write in", err)
	}
	return folder, nil
}

func isOwn(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}
