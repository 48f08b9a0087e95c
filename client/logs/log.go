// Package logs keeps the output of runs on disk.
//
// A log is a folder of segments, each a sequence of encoded [view.LogChunk]s and
// named by the offset of its first byte. An empty file marks the log's end. The
// keeper writes logs and the agent reads them; they share nothing but the files.
package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const endMark = "end"

// Log is the folder of one run's output.
type Log string

func (l Log) segment(start int64) string {
	return filepath.Join(string(l), strconv.FormatInt(start, 10))
}

// list returns where the segments start, in order, and whether the log has
// ended. The mark is looked for first, so that no segment of an ended log is
// missed.
func (l Log) list() (starts []int64, ended bool, err error) {
	_, err = os.Stat(filepath.Join(string(l), endMark))
	ended = err == nil
	entries, err := os.ReadDir(string(l))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	for _, entry := range entries {
		if start, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts, ended, nil
}

// create makes an empty file in the log, and the log's folder if need be.
func (l Log) create(path string) (*os.File, error) {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}

// End tells the log's followers that no more will come.
func (l Log) End() error {
	file, err := l.create(filepath.Join(string(l), endMark))
	if err != nil {
		return err
	}
	return file.Close()
}
