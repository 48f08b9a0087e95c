package keeper

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/client/agent"
	"github.com/muster/muster/structs/format"
)

// will passes to the next keeper the ends that no agent has recorded, so that a
// task which finished while the agent was away is not run again after a reboot.
type will struct {
	Lineage string // empty unless the keeper has left, with no run live
	Ended   []agent.Run
}

func (k *keeper) writeWill(final bool) error {
	var w will
	if final {
		w.Lineage = k.lineage
	}
	for _, r := range k.runs {
		if r.End != nil {
			w.Ended = append(w.Ended, r.Run)
		}
	}
	data, err := format.Append(nil, format.KeeperProtocol.Newest, w)
	if err != nil || k.homeless() {
		return err
	}
	return renameio.WriteFile(willFile, data, 0o600)
}

func (k *keeper) inherit() error {
	k.lineage = rand.Text()
	data, err := os.ReadFile(willFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var w will
	if err == nil {
		err = format.KeeperProtocol.Load(data, &w)
	}
	if err != nil {
		return fmt.Errorf("reading the last keeper's %s: %w", willFile, err)
	}
	if w.Lineage != "" {
		k.lineage = w.Lineage
	}
	for _, ended := range w.Ended {
		k.runs[ended.Key] = &run{Run: ended}
	}
	return k.writeWill(false)
}
