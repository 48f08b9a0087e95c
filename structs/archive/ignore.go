package archive

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ignoreFiles are read in this order, and the last line that matches decides.
var ignoreFiles = []string{".gitignore", ".musterignore"}

// rule is one line of an ignore file.
type rule struct {
	glob        string
	from        string // the file's folder, with a closing slash; empty at the top
	anchored    bool   // it matches a path from there, and else a name at any depth
	onlyFolders bool
	keeps       bool
}

type rules []rule

// with adds the rules that a folder has for itself.
func (inherited rules) with(root *os.Root, folder string) (rules, error) {
	all := slices.Clip(inherited)
	for _, name := range ignoreFiles {
		file := path.Join(folder, name)
		// Not through the root, since it may be a link to one that several projects share.
		raw, err := os.ReadFile(path.Join(root.Name(), file))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
		if err != nil {
			return nil, &fs.PathError{Op: "read", Path: file, Err: err}
		}
		for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line[0] != '#' {
				all = append(all, parseRule(line, strings.TrimSuffix(file, name)))
			}
		}
	}
	return all, nil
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
	base := path.Base(name)
	if base == ".git" {
		return true
	}
	for _, r := range slices.Backward(all) {
		subject := base
		if r.anchored {
			subject = name[len(r.from):]
		}
		// As in git, a pattern that is malformed matches nothing.
		if (isFolder || !r.onlyFolders) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.keeps
		}
	}
	return false
}
