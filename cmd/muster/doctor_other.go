//go:build !linux

package main

import (
	"context"

	"github.com/muster/muster/structs/view"
)

// isolationFindings has nothing to try where no client can run.
func isolationFindings(context.Context) []view.Finding { return nil }
