// Package test guards the structure of the code.
package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// edges lists what each package may import from this module. A name stands for a
// package and all beneath it, and the first row that matches decides.
var edges = []struct {
	from string
	to   []string
}{
	{"structs", []string{"structs"}},
	{"nodeenv", []string{"structs", "nodeenv"}},
	{"fsm", []string{"structs", "fsm"}},

	{"client/agent", []string{"structs"}},
	{"client", []string{"structs", "nodeenv", "client"}},

	{"server/api/sdk", []string{"structs"}},
	{"server/lifecycle", []string{"structs", "fsm"}},
	{"server/scheduler", []string{"structs", "fsm", "server/lifecycle", "server/scheduler"}},
	{"server/auth", []string{"structs", "fsm"}},
	{"server", []string{"structs", "fsm", "server"}},

	{"cmd", []string{"structs", "nodeenv", "fsm", "client", "server", "cmd"}},
	{"test", []string{"structs", "nodeenv", "fsm", "client", "server", "test"}},
}

// The pure packages give the same output for the same input. That keeps the
// replicas equal, and lets a simulation replay a failure from its seed.
var (
	pure = []string{"fsm", "server/lifecycle", "server/scheduler", "client/agent"}

	impureImports   = []string{"context", "crypto/rand", "log", "math/rand", "net", "os", "syscall", "golang.org/x/sys"}
	parallelImports = []string{"sync", "golang.org/x/sync"}
	clocks          = []string{"structs.Now", "time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTimer", "time.NewTicker"}
)

// parallel is the one pure package that may share its work among goroutines: the
// planner's workers are in it.
const parallel = "server/scheduler"

func TestImportsPointDown(t *testing.T) {
	for _, file := range sources(t) {
		allowed := allowedFrom(file.pkg)
		if allowed == nil {
			t.Errorf("%s is in no layer: add its folder to edges", file.name)
		}
		for _, imported := range file.imports {
			if target, ours := strings.CutPrefix(imported, module); ours && !within(target, allowed...) {
				t.Errorf("%s imports %s, and may import only %v", file.name, target, allowed)
			}
		}
	}
}

func TestPurePackagesTouchNothing(t *testing.T) {
	for _, file := range sources(t) {
		if !within(file.pkg, pure...) {
			continue
		}
		for _, imported := range file.imports {
			if within(imported, impureImports...) || within(imported, parallelImports...) && file.pkg != parallel {
				t.Errorf("%s must be pure, and imports %s", file.name, imported)
			}
		}
		for node := range ast.Preorder(file.syntax) {
			switch node := node.(type) {
			case *ast.GoStmt:
				if file.pkg != parallel {
					t.Errorf("%s must be pure, and starts a goroutine", file.name)
				}
			case *ast.SelectorExpr:
				if name := types.ExprString(node); slices.Contains(clocks, name) {
					t.Errorf("%s must be pure, and uses %s", file.name, name)
				}
			}
		}
	}
}

func allowedFrom(pkg string) []string {
	for _, edge := range edges {
		if within(pkg, edge.from) {
			return edge.to
		}
	}
	return nil
}

// within reports whether pkg is one of the roots, or beneath one.
func within(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(pkg+"/", root+"/") })
}

type source struct {
	name, pkg string
	imports   []string
	syntax    *ast.File
}

// sources parses all that is not a test, whatever its build tags.
func sources(t *testing.T) []source {
	var files []source
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "bin" || name == "vendor" || entry.IsDir() && (entry.Name() == "testdata" || entry.Name() == ".git"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), path.Join("..", name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		file := source{name: name, pkg: path.Dir(name), syntax: syntax}
		for _, spec := range syntax.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			file.imports = append(file.imports, imported)
		}
		files = append(files, file)
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d source files: %v", len(files), err)
	}
	return files
}
