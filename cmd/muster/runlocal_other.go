//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster/muster/structs"
)

func runLocal(*cobra.Command, *structs.JobSpec, string, bool, attendant) error {
	return errors.New("--local needs Linux, where Muster's nodes run: from here, `muster login` to a cluster and leave --local out")
}
