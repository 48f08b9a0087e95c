//go:build !linux

package main

import "github.com/muster/muster/structs/view"

// isolationFindings has nothing to try where no client can run.
func isolationFindings() []view.Finding { return nil }
