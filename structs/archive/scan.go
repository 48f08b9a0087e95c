package archive

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/structs"
)

// Listing is what will go into an upload.
type Listing struct {
	Bytes structs.Bytes // in its files

	root    *os.Root
	entries []entry
	// The folder is at the path within from top, where the paths of rules start.
	top, within string
}

// entry is a file, folder or link, and its name in the archive.
type entry struct {
	name string
	info fs.FileInfo
}

const leaveOut = "leave out what the job does not need, with a line in .musterignore"

// Scan lists a folder, less .git and whatever its ignore files name, or those above it in
// its repository. It reads no other file, so it is quick to refuse a folder that is beyond
// the limits.
func Scan(ctx context.Context, root *os.Root) (*Listing, error) {
	folder, err := realPath(root.Name())
	if err != nil {
		return nil, err
	}
	l := &Listing{root: root, top: repositoryOf(folder)}
	if l.within, err = filepath.Rel(l.top, folder); err != nil {
		return nil, err
	}
	above, err := rulesAbove(l.top, l.within)
	if err != nil {
		return nil, err
	}
	if err := l.scan(ctx, ".", above); err != nil {
		return nil, err
	}
	if l.Bytes > structs.MaxUploadBytes {
		return nil, invalid("its files hold %s, and an upload holds at most %v; the largest are %s: %s",
			l.Bytes.Rounded(), structs.MaxUploadBytes, l.largest(entry.size, func(n int64) string { return structs.Bytes(n).Rounded() }), leaveOut)
	}
	return l, nil
}

func realPath(name string) (string, error) {
	whole, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(whole)
}

// Find returns the name in the upload of a path on this machine, if it is part of it.
func (l *Listing) Find(local string) (name string, found bool) {
	local, err := realPath(local)
	if err == nil {
		name, err = filepath.Rel(filepath.Join(l.top, l.within), local)
	}
	return name, err == nil && (name == "." || slices.ContainsFunc(l.entries, func(e entry) bool { return e.name == name }))
}

// Len counts the files, folders and links.
func (l *Listing) Len() int { return len(l.entries) }

func (l *Listing) scan(ctx context.Context, folder string, inherited rules) error {
	rules, err := inherited.with(l.top, path.Join(l.within, folder))
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	found, err := list(l.root, folder)
	if err != nil {
		return err
	}
	for _, info := range found {
		e := entry{path.Join(folder, info.Name()), info}
		if rules.ignore(path.Join(l.within, e.name), info.IsDir()) {
			continue
		}
		if err := l.add(e); err != nil {
			return err
		}
		if info.IsDir() {
			if err := l.scan(ctx, e.name, rules); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Listing) add(e entry) error {
	if e.info.Mode().Type() == fs.ModeSymlink {
		if target, err := l.root.Readlink(e.name); err != nil {
			return err
		} else if !staysInside(e.name, target) {
			return invalid("the link %q leads out of the folder, to %q: make it a relative link within the folder, or leave it out with a line in .musterignore", e.name, target)
		}
	}
	l.entries, l.Bytes = append(l.entries, e), l.Bytes+structs.Bytes(e.size())
	if len(l.entries) > MaxFiles {
		return invalid("it has more than the %d files that an upload can hold; the most so far are in %s: %s",
			MaxFiles, l.largest(func(entry) int64 { return 1 }, func(n int64) string { return fmt.Sprint(n) }), leaveOut)
	}
	return nil
}

func (e entry) size() int64 {
	if e.info.Mode().IsRegular() {
		return e.info.Size()
	}
	return 0
}

// list returns a folder's files, folders and links, by name. Sockets, pipes and
// devices mean nothing on another machine.
func list(root *os.Root, folder string) ([]fs.FileInfo, error) {
	dir, err := root.OpenFile(folder, readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	found, err := dir.Readdir(0)
	found = slices.DeleteFunc(found, func(info fs.FileInfo) bool { return info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 })
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return found, err
}

const largestShown = 5

// largest names the things at the top of the folder that weigh the most.
func (l *Listing) largest(weigh func(entry) int64, spell func(int64) string) string {
	weights := map[string]int64{}
	for _, e := range l.entries {
		top, _, _ := strings.Cut(e.name, "/")
		weights[top] += weigh(e)
	}
	names := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), strings.Compare(a, b))
	})
	names = names[:min(len(names), largestShown)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%q (%s)", name, spell(weights[name]))
	}
	return strings.Join(names, ", ")
}
