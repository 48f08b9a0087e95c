package archive

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ignoreFiles are in rising order of authority, wherever in the tree each lies.
var ignoreFiles = [...]string{".gitignore", ".musterignore"}

// rule is one line of an ignore file.
type rule struct {
	glob        string
	from        string // the file's folder, with a closing slash; empty at the top
	anchored    bool   // it matches a path from there, and else a name at any depth
	onlyFolders bool
	keeps       bool
}

// rules has the lines of each of ignoreFiles. Their paths are from the top of the git
// repository, or without one from the uploaded folder.
type rules [len(ignoreFiles)][]rule

// with adds the rules that a folder has for itself.
func (all rules) with(top, folder string) (_ rules, err error) {
	for i, name := range ignoreFiles {
		file := path.Join(folder, name)
		if all[i], err = readRules(all[i], filepath.Join(top, file), strings.TrimSuffix(file, name)); err != nil {
			break
		}
	}
	return all, err
}

// readRules follows a link, since it may lead to a file that several projects share.
func readRules(inherited []rule, file, from string) ([]rule, error) {
	raw, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return inherited, nil
	} else if err != nil {
		return nil, err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: file, Err: err}
	}
	all := slices.Clip(inherited)
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line[0] != '#' {
			all = append(all, parseRule(line, from))
		}
	}
	return all, nil
}

// rulesAbove returns what a repository's top, and the folders from there down to the
// uploaded one, say of what is in that. Lines that would leave out all of it are dropped.
func rulesAbove(top, uploaded string) (all rules, err error) {
	if all[0], err = readRules(nil, excludeFile(top), ""); err != nil || uploaded == "." {
		return all, err
	}
	folder := "."
	for part := range strings.SplitSeq(uploaded, "/") {
		if all, err = all.with(top, folder); err != nil {
			break
		}
		folder = path.Join(folder, part)
		for file, line := all.decider(folder, true); line >= 0 && !all[file][line].keeps; file, line = all.decider(folder, true) {
			all[file] = slices.Delete(all[file], line, line+1)
		}
	}
	return all, err
}

// repositoryOf returns the top of the git repository that a folder is in, or else the folder.
func repositoryOf(folder string) string {
	for above := folder; ; above = filepath.Dir(above) {
		if _, err := os.Stat(filepath.Join(above, ".git")); err == nil {
			return above
		} else if above == filepath.Dir(above) {
			return folder
		}
	}
}

// excludeFile finds a repository's own list of what to ignore. In a worktree or a
// submodule, .git is a file that says where to look.
func excludeFile(top string) string {
	follow := func(folder, file, otherwise string) string {
		text, err := os.ReadFile(filepath.Join(folder, file))
		if err != nil {
			return otherwise
		}
		target := strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:"))
		if filepath.IsAbs(target) {
			return target
		}
		return filepath.Join(folder, target)
	}
	git := follow(top, ".git", filepath.Join(top, ".git"))
	return filepath.Join(follow(git, "commondir", git), "info", "exclude")
}

// plainBraces is needed since braces mean nothing to git.
var plainBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parseRule(line, from string) rule {
	r := rule{from: from, glob: strings.TrimRight(line, " ")}
	if strings.HasSuffix(r.glob, `\`) && r.glob != line {
		r.glob += " "
	}
	r.glob, r.keeps = strings.CutPrefix(r.glob, "!")
	r.glob, r.onlyFolders = strings.CutSuffix(r.glob, "/")
	r.anchored = strings.Contains(r.glob, "/")
	if strings.HasSuffix(r.glob, "/**") {
		r.glob += "/*" // what is in the folder, and not the folder itself
	}
	r.glob = plainBraces.Replace(strings.TrimPrefix(r.glob, "/"))
	return r
}

func (all rules) ignore(name string, isFolder bool) bool {
	file, line := all.decider(name, isFolder)
	return path.Base(name) == ".git" || line >= 0 && !all[file][line].keeps
}

// decider finds the last rule that matches. Its line is -1 if none does.
func (all rules) decider(name string, isFolder bool) (file, line int) {
	base := path.Base(name)
	for file, lines := range slices.Backward(all[:]) {
		for line, r := range slices.Backward(lines) {
			subject := base
			if r.anchored {
				subject = name[len(r.from):]
			}
			// As in git, a pattern that is malformed matches nothing.
			if (isFolder || !r.onlyFolders) && doublestar.MatchUnvalidated(r.glob, subject) {
				return file, line
			}
		}
	}
	return 0, -1
}
