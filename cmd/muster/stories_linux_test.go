package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/muster/muster/test/testenv"
)

func TestMain(m *testing.M) {
	// A command that a test runs in this process starts this binary as its keeper, which
	// would otherwise run the tests again, and so on without end.
	if len(os.Args) > 1 && os.Args[1] == "keeper" {
		main()
	}
	testscript.Main(m, map[string]func(){"muster": main})
}

// TestStories runs the real program through the scripts in testdata/stories.
func TestStories(t *testing.T) {
	examples := filepath.Join(testenv.Checkout(t), "docs", "examples")
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "stories"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, ".local", "state"))
			env.Setenv("MUSTER_CONFIG", filepath.Join(env.WorkDir, "config.json"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE COMMAND… runs a command that must end with that code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code, err := 0, ts.Exec(args[1], args[2:]...)
				if exit, exited := errors.AsType[*exec.ExitError](err); exited {
					code, err = exit.ExitCode(), nil
				}
				if ts.Check(err); strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, want %s", code, args[0])
				}
			},
			// until TEXT COMMAND… repeats a command until its stdout has that text.
			"until": func(ts *testscript.TestScript, _ bool, args []string) {
				testenv.Eventually(scriptTest{t, ts}, strings.Join(args, " "), func() bool {
					return ts.Exec(args[1], args[2:]...) == nil && strings.Contains(ts.ReadFile("stdout"), args[0])
				})
			},
			// vacant FOLDER checks that nothing is left in a folder.
			"vacant": func(ts *testscript.TestScript, _ bool, args []string) {
				if entries, err := os.ReadDir(ts.MkAbs(args[0])); err != nil || len(entries) > 0 {
					ts.Fatalf("%s holds %v (%v)", args[0], entries, err)
				}
			},
		},
	})
}

// scriptTest fails the script that is running, and not its parent test.
type scriptTest struct {
	testing.TB
	script *testscript.TestScript
}

func (s scriptTest) Fatalf(format string, args ...any) { s.script.Fatalf(format, args...) }
