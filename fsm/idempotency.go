package fsm

import (
	"github.com/muster/muster/structs"
)

// Key identifies one write, so that it happens once however often it is sent.
type Key struct {
	High, Low uint64 // a digest of the user and the key that they chose
	Request   uint64 // a digest of what they asked for
}

// NewKey makes the Key of a user's request. An empty idempotency key gives none.
func NewKey(user, idempotencyKey string, request []byte) Key {
	if idempotencyKey == "" {
		return Key{}
	}
	id := digestKey([]byte(user + "\x00" + idempotencyKey))
	return Key{High: id.group, Low: id.member, Request: digestKey(request).group}
}

// receipt is what is kept of a keyed write that happened.
type receipt struct {
	Key Key
	Job structs.JobID
}

func (k Key) row() key { return key{k.High, k.Low} }

// receiptLife is the least time for which a receipt is kept. Receipts go a whole
// generation at a time, which costs nothing for each.
const receiptLife = structs.Day

// Replay returns the result of the write that has already used a key, if any has.
func (s *State) Replay(k Key) (Result, bool) {
	for i := range s.receipts {
		switch first, found := s.receipts[i].lookup(k.row()); {
		case !found:
		case first.Key != k:
			return refuse(ErrKeyReused, "this Idempotency-Key was already used for a different request"), true
		default:
			return Result{Job: first.Job}, true
		}
	}
	return Result{}, false
}

func (m *Machine) applyOnce(command Command) Result {
	// A check that is repeated should look again.
	if _, isCheckpoint := command.Op.(*Checkpoint); isCheckpoint || command.Key == (Key{}) {
		return command.Op.apply(m)
	}
	s := &m.state
	if result, repeated := s.Replay(command.Key); repeated {
		return result
	}
	result := command.Op.apply(m)
	if result.Err != nil {
		return result
	}
	if m.now.Sub(s.meta.ReceiptsSince) >= receiptLife {
		s.receipts = [2]table[receipt]{newTable[receipt](), s.receipts[0]}
		s.meta.ReceiptsSince = m.now
	}
	s.receipts[0].put(command.Key.row(), receipt{command.Key, result.Job})
	return result
}
