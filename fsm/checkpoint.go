package fsm

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/muster/muster/structs"
)

// Checkpoint makes every replica keep its state at this point of the log for a
// while, so that the replicas can be compared while writes go on.
type Checkpoint struct{}

// checkpointLife is long enough to ask every server, and short enough that an old
// state does not pin memory.
const checkpointLife = structs.Minute

type checkpoint struct {
	at    structs.Time
	state *State
}

func (*Checkpoint) apply(m *Machine) Result {
	s := &m.state
	s.meta.LastCheckpoint++
	// The records that this entry has edited so far are about to be shared.
	m.sealEdits()
	kept := m.Snapshot()
	kept.checkpoints = nil
	s.checkpoints = append(slices.Clone(s.checkpoints), checkpoint{m.now, kept})
	return Result{Checkpoint: s.meta.LastCheckpoint}
}

func (m *Machine) expireCheckpoints() {
	if s := &m.state; len(s.checkpoints) > 0 && m.now.Sub(s.checkpoints[0].at) > checkpointLife {
		s.checkpoints = without(s.checkpoints, func(c checkpoint) bool { return m.now.Sub(c.at) > checkpointLife })
	}
}

// LastCheckpoint is the number of the last Checkpoint applied.
func (s *State) LastCheckpoint() uint64 { return s.meta.LastCheckpoint }

// Checkpoint returns the state at a recent Checkpoint. It is nil if that is too
// old, or if this replica passed it by restoring a snapshot.
func (s *State) Checkpoint(number uint64) *State {
	for _, c := range s.checkpoints {
		if c.state.meta.LastCheckpoint == number {
			return c.state
		}
	}
	return nil
}

// Digest is the same for two states only if all their records are.
func (s *State) Digest() (string, error) {
	hash := sha256.New()
	err := s.Save(hash)
	return hex.EncodeToString(hash.Sum(nil)), err
}
