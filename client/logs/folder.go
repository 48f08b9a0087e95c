package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// folderLink leads to the folder that the run started in. It is kept with the log,
// since nothing else on the node outlasts the run.
const folderLink = "folder"

// NoteFolder records where the run starts.
func (l Log) NoteFolder(folder string) error {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	// It is there already if an agent died between this and starting the run.
	if err := os.Symlink(folder, filepath.Join(string(l), folderLink)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Folder returns where the run started.
func (l Log) Folder() (string, error) { return os.Readlink(filepath.Join(string(l), folderLink)) }
