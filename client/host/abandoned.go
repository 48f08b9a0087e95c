package host

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Abandoned reports whether a data directory has had a client and a keeper, and
// both are gone.
func Abandoned(dataDir string) bool {
	// The keeper's comes first: once that file exists, the store has been locked.
	return unlocked(filepath.Join(dataDir, "keeper", "lock")) && unlocked(filepath.Join(dataDir, "runs.db"))
}

func unlocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}
