package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/client/launch"
	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/structs"
)

// openCopies makes the folder for a local job's copies of its upload, which outlasts
// the job since its results are there. It is locked for as long as it is open.
func openCopies() (*os.File, error) {
	parent, err := dataDirOr("", "copies")
	if err == nil {
		err = os.MkdirAll(parent, 0o755)
	}
	if err != nil {
		return nil, err
	}
	removeOldCopies(parent)
	folder, err := os.MkdirTemp(parent, time.Now().Format("20060102-150405-"))
	if err != nil {
		return nil, err
	}
	// Under sudo, the task runs as another account in a folder beneath.
	if err := os.Chmod(folder, 0o755); err != nil {
		return nil, err
	}
	return lockFolder(folder)
}

func lockFolder(path string) (*os.File, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// On a filesystem that has no locks, age alone decides.
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func removeOldCopies(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < launch.PrivateKeptFor.Std() {
			continue
		}
		if folder, err := lockFolder(filepath.Join(parent, entry.Name())); err == nil {
			_ = errors.Join(launch.Remove(folder.Name()), folder.Close()) // the next run tries again
		}
	}
}

// closeCopies starts the days that the copies are kept for, and says where they are.
func closeCopies(copies *os.File, console *render.Console) {
	defer copies.Close()
	if os.Remove(copies.Name()) == nil { // nothing started
		return
	}
	_ = os.Chtimes(copies.Name(), time.Time{}, time.Now()) // or else they count from the last start
	place := copies.Name()
	if names, _ := copies.Readdirnames(2); len(names) == 1 {
		place = filepath.Join(place, names[0])
	}
	console.Notify("what the job wrote in its copy of the upload is kept for %d days in %s", launch.PrivateKeptFor/structs.Day, place)
}
