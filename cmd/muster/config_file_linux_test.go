package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func clientFlagsFromFile(t *testing.T, text string, args ...string) (*pflag.FlagSet, string, error) {
	dir, flags := t.TempDir(), newClientCommand().Flags()
	path := filepath.Join(dir, "client.hcl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags, dir, applyConfig(flags, path)
}

func TestAConfigFileSetsWhatTheCommandLineDoesNot(t *testing.T) {
	flags, dir, err := clientFlagsFromFile(t, "\ufeff"+strings.ReplaceAll(`
		# a comment
		name       = "from-file"
		Data-Dir   = "state"
		join       = "/etc/muster/client.token"
		cpus       = 3
		opencl_cpu = true
		label      = { rack = "r1", row = 2 }
	`, "\n", "\r\n"), "--name", "from-flag")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"name": "from-flag", "data-dir": filepath.Join(dir, "state"), "join": "/etc/muster/client.token",
		"cpus": "3", "opencl-cpu": "true", "label": "[rack=r1,row=2]",
	} {
		if got := flags.Lookup(name).Value.String(); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestABadConfigFileGetsItsLineAndCause(t *testing.T) {
	for line, want := range map[string]string{
		`lend_after = "5m"`:  "there is no such setting; there are advertise, cpus, data_dir",
		`config = "other"`:   "there is no such setting",
		`memory = 4096`:      "unit",
		`name = n1`:          "text in quotes",
		`name = ["a", "b"]`:  "it takes one value",
		`name = null`:        "it takes one value",
		`data-dir = "again"`: "it is set twice",
		`name = "open`:       "quote",
		`client {}`:          "Blocks are not allowed",
	} {
		_, _, err := clientFlagsFromFile(t, "data_dir = \"state\"\n"+line+"\n")
		if message := fmt.Sprint(err); !strings.Contains(message, "client.hcl:2") || !strings.Contains(strings.ToLower(message), strings.ToLower(want)) {
			t.Errorf("%s: got %q, want %q", line, message, want)
		}
	}
}
