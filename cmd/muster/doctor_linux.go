package main

import (
	"context"
	"fmt"

	"github.com/muster/muster/client/host"
	"github.com/muster/muster/structs/view"
)

// isolationFindings are notes, because a client works without any of it.
func isolationFindings(ctx context.Context) []view.Finding {
	lacking, err := host.Probe(ctx)
	if err != nil {
		return []view.Finding{{What: fmt.Sprintf("cgroups could not be tried: %v", err), Serious: true}}
	}
	var found []view.Finding
	for _, lack := range lacking {
		found = append(found, view.Finding{What: fmt.Sprintf("a client cannot enforce %s here: %s", lack.What, lack.Why)})
	}
	if len(found) > 0 {
		found[len(found)-1].Fix = "run the client as root in a cgroup of its own, as under `systemd-run --scope -p Delegate=yes`"
	}
	return found
}
