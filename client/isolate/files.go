package isolate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// write sets one control file of a group. It goes round package os, which would
// add each file to the poller and take it out again: a start writes some twenty.
func write(group, file string, value any) error {
	path := filepath.Join(group, file)
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, fmt.Append(nil, value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("writing %v to %s: %w", value, path, err)
	}
	return nil
}

// writeIfPresent is write for a file that some kernels lack.
func writeIfPresent(group, file string, value any) error {
	if err := write(group, file, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// read returns a file's text, or nothing if it is gone.
func read(folder, file string) string {
	data, _ := os.ReadFile(filepath.Join(folder, file))
	return strings.TrimSpace(string(data))
}

func readNumber(folder, file string) int64 {
	number, _ := strconv.ParseInt(read(folder, file), 10, 64)
	return number
}

// field finds the first word after key, in text with a key on each line.
func field(text, key string) string {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, key) {
			if words := strings.Fields(line); len(words) > 1 && words[0] == key {
				return words[1]
			}
		}
	}
	return ""
}

func numberField(text, key string) int64 {
	number, _ := strconv.ParseInt(field(text, key), 10, 64)
	return number
}

func numbers(words []string) []int {
	var all []int
	for _, word := range words {
		// A process outside this PID namespace is listed as 0, which to kill(2)
		// means the caller's own group.
		if number, err := strconv.Atoi(word); err == nil && number > 0 {
			all = append(all, number)
		}
	}
	return all
}

// numberedEntries lists the processes in /proc, or the threads of one.
func numberedEntries(folder string) []int {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return numbers(names)
}

func procFolder(pid int) string { return "/proc/" + strconv.Itoa(pid) }

func subgroups(group string) []string {
	var stat unix.Stat_t
	if unix.Stat(group, &stat) != nil || stat.Nlink <= 2 {
		return nil
	}
	entries, _ := os.ReadDir(group)
	var groups []string
	for _, entry := range entries {
		if entry.IsDir() {
			groups = append(groups, filepath.Join(group, entry.Name()))
		}
	}
	return groups
}

// groupMembers lists the processes in a group and in those below it, which a
// task of root's can make.
func groupMembers(group string) []int {
	pids := numbers(strings.Fields(read(group, "cgroup.procs")))
	for _, below := range subgroups(group) {
		pids = append(pids, groupMembers(below)...)
	}
	return pids
}

func removeGroup(group string) error {
	err := unix.Rmdir(group)
	if errors.Is(err, unix.EBUSY) {
		for _, below := range subgroups(group) {
			_ = removeGroup(below) // a failure shows in the parent's
		}
		err = unix.Rmdir(group)
	}
	if err == nil || errors.Is(unix.Access(group, unix.F_OK), fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("removing %s: %w", group, err)
}
