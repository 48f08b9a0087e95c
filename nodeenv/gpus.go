package nodeenv

import (
	"context"

	"github.com/muster/muster/structs"
)

type device struct {
	structs.GPU
	Access
	route []string
}

func (m *Machine) findGPUs(_ context.Context, _ []card, _ Options) {}

func (t tree) nvidiaMemoryNodes() []structs.NUMAID { return nil }
