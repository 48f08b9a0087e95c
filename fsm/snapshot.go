package fsm

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/muster/muster/structs"
	"github.com/muster/muster/structs/format"
)

// A snapshot is the format version in one byte, the meta record, and then for each
// table its length and its records. Ledgers and indexes are not stored: restoring
// counts them afresh.

// Save writes a snapshot of s.
func (s *State) Save(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	if err := buffered.WriteByte(byte(s.meta.Format)); err != nil {
		return err
	}
	e := format.NewEncoder(buffered)
	return errors.Join(
		e.Encode(&s.meta),
		saveTable(e, &s.users, whole),
		saveTable(e, &s.tokens, whole),
		saveTable(e, &s.receipts[0], whole),
		saveTable(e, &s.receipts[1], whole),
		saveTable(e, &s.jobs, whole),
		saveTable(e, &s.allocations, whole),
		saveTable(e, &s.again, func(last *structs.Allocation) any { return &last.Instance }),
		saveTable(e, &s.ledgers, func(ledger *structs.Ledger) any { return ledger.Node }),
		e.Encode(s.queues.Root.Queues),
		saveTable(e, &s.tenants, whole),
		saveTable(e, &s.use, whole),
		saveTable(e, &s.holds, whole),
		buffered.Flush(),
	)
}

func whole[V any](value V) any { return value }

func saveTable[V any](e *format.Encoder, t *table[V], stored func(V) any) error {
	if err := e.Encode(t.len()); err != nil {
		return err
	}
	for value := range t.all() {
		if err := e.Encode(stored(value)); err != nil {
			return err
		}
	}
	return nil
}

// Restore replaces the machine's state with a snapshot. After an error the state
// is as it was.
func (m *Machine) Restore(r io.Reader) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	version, err := buffered.ReadByte()
	if err != nil {
		return fmt.Errorf("reading a snapshot: %w", err)
	}
	if err := format.State.Check(format.Version(version)); err != nil {
		return err
	}
	s, d := newState(), &snapshotReader{decoder: format.NewDecoder(buffered)}
	d.read(&s.meta)
	s.load(d)
	if d.err != nil {
		return fmt.Errorf("reading a snapshot: %w", d.err)
	}
	m.state = *s
	return nil
}

func (s *State) load(d *snapshotReader) {
	for user := range records[structs.User](d) {
		s.putUser(user)
	}
	for token := range records[structs.Token](d) {
		s.putToken(token)
	}
	for i := range s.receipts {
		for r := range records[receipt](d) {
			s.receipts[i].put(r.Key.row(), *r)
		}
	}
	for job := range records[structs.Job](d) {
		s.jobs.put(idKey(job.ID), job)
		s.indexName(job)
		s.indexState(job)
		s.indexDependencies(job) // they are older, so they are there
	}
	for alloc := range records[structs.Allocation](d) {
		s.allocations.put(attemptKey(alloc.Instance, alloc.Attempt), alloc)
		if !alloc.State.Final() {
			s.live.put(liveKey(alloc.Node, alloc.ID), alloc)
		}
	}
	for in := range records[structs.Instance](d) {
		s.again.put(attemptKey(*in, 0), s.Attempt(*in, 0))
	}
	for node := range records[structs.Node](d) {
		s.ledgers.put(idKey(node.ID), s.countLedger(node))
		s.nodesByName.put(digestKey([]byte(node.Name)), node.ID)
	}
	s.loadQueues(d)
}

func (s *State) loadQueues(d *snapshotReader) {
	var queues []structs.QueueSpec
	if d.read(&queues) {
		s.queues, d.err = structs.NewQueueTree(queues)
	}
	for tenant := range records[structs.Tenant](d) {
		s.putTenant(tenant)
	}
	for use := range records[structs.DailyUse](d) {
		s.use.put(useKey(use.Day, use.Tenant, use.Model), use)
	}
	for hold := range records[Hold](d) {
		s.holds.put(attemptKey(hold.First(), 0), hold)
	}
}

// snapshotReader keeps its first error, and reads nothing after it.
type snapshotReader struct {
	decoder *format.Decoder
	err     error
}

func (d *snapshotReader) read(into any) bool {
	if d.err == nil {
		d.err = d.decoder.Decode(into)
	}
	return d.err == nil
}

// records yields one table's records.
func records[R any](d *snapshotReader) iter.Seq[*R] {
	return func(yield func(*R) bool) {
		var count int
		d.read(&count)
		for range count {
			if record := new(R); !d.read(record) || !yield(record) {
				return
			}
		}
	}
}
