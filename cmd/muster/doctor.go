package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/render"
	"github.com/muster/muster/nodeenv"
	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/view"
)

func init() { register(groupMachine, newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	var options nodeenv.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong with this machine, and how to mend it",
		Long: `Say what is wrong with this machine, and how to mend it.

Run it as the account that will run the client. It exits 1 if it finds a problem,
and 0 if it has only notes about what may be intended.`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			machine, err := nodeenv.Discover(cmd.Context(), options)
			if err != nil {
				return err
			}
			found := machineFindings(machine)
			if options.Sysroot == "" {
				found = append(found, faultFindings(machine.Checkup(cmd.Context()))...)
				found = append(found, isolationFindings(cmd.Context())...)
			}
			offered, err := machine.Offer(nodeenv.Offer{})
			if err != nil {
				found = append(found, view.Finding{What: err.Error(), Serious: true})
			}
			healthy := !slices.ContainsFunc(found, func(f view.Finding) bool { return f.Serious })
			err = printResult(cmd, view.Diagnosis{Healthy: healthy, Problems: found}, func(w io.Writer) {
				fmt.Fprintf(w, "As a node, this machine would offer %s, %s and %s.\n",
					render.Count(offered.CPUs.Len(), "CPU"), offered.Memory().Rounded(), render.Count(len(offered.GPUs), "GPU"))
				printFindings(w, found)
				if healthy {
					fmt.Fprintln(w, "\nNothing is wrong.")
				}
			})
			if err == nil && !healthy {
				return exitCode(exitFailed)
			}
			return err
		},
	}
	addDiscoveryFlags(cmd, &options)
	return cmd
}

func machineFindings(machine *nodeenv.Machine) []view.Finding {
	found := []view.Finding{}
	for _, problem := range machine.Problems {
		found = append(found, view.Finding(problem))
	}
	return found
}

func faultFindings(faults []structs.GPUFault) []view.Finding {
	var found []view.Finding
	for _, fault := range faults {
		found = append(found, view.Finding{
			What:    fmt.Sprintf("GPU %s is faulty: %s", fault.GPU, fault.Evidence),
			Fix:     fmt.Sprintf("reset or replace it, then run `muster node resume NODE --gpu %s`", fault.GPU),
			Serious: true,
		})
	}
	return found
}

func printFindings(w io.Writer, found []view.Finding) {
	for _, finding := range found {
		label := "Note"
		if finding.Serious {
			label = "Problem"
		}
		fmt.Fprintf(w, "\n%s: %s.\n", label, render.Line(finding.What))
		if finding.Fix != "" {
			fmt.Fprintf(w, "  Fix: %s.\n", render.Line(finding.Fix))
		}
	}
}
