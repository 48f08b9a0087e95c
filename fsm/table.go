package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"
	"iter"

	"github.com/tidwall/btree"

	"github.com/muster/muster/structs"
)

// key orders a table's rows. Rows with one group are next to each other.
type key struct{ group, member uint64 }

func idKey[ID ~uint32 | ~uint64](id ID) key { return key{0, uint64(id)} }

func liveKey(node structs.NodeID, id structs.AllocID) key { return key{uint64(node), uint64(id)} }

// attemptKey has 6 bits for the task, 26 for the index and 32 for the attempt.
func attemptKey(in structs.Instance, attempt int) key {
	return key{uint64(in.Job), uint64(in.Task)<<58 | uint64(in.Index)<<32 | uint64(attempt)}
}

// digestKey makes a key of any bytes. Nobody can find two that collide.
func digestKey(data []byte) key { return keyOf(sha256.Sum256(data)) }

func keyOf(digest [sha256.Size]byte) key {
	return key{binary.BigEndian.Uint64(digest[:]), binary.BigEndian.Uint64(digest[8:])}
}

// nameGroup hashes names into a group. Whoever reads the group checks the names
// on its records, so a collision is harmless.
func nameGroup(names ...string) uint64 {
	hash := fnv.New64a()
	for _, name := range names {
		hash.Write([]byte(name))
		hash.Write([]byte{0})
	}
	return hash.Sum64()
}

// row holds any value, so that there is one instance of the B-tree's code. The compiler would
// build each further one again for every package that imports this one.
type row struct {
	key   key
	value any
}

// table is an ordered map whose copies share all that neither has changed.
type table[V any] struct{ tree btree.BTreeG[row] }

// treeDegree is half the library's default. Each Raft entry copies the path to
// every row that it writes, and smaller tree nodes make that cheaper.
const treeDegree = 16

func rowBefore(a, b row) bool {
	return a.key.group < b.key.group || a.key.group == b.key.group && a.key.member < b.key.member
}

func newTable[V any]() table[V] {
	return table[V]{*btree.NewBTreeGOptions(rowBefore, btree.Options{Degree: treeDegree, NoLocks: true})}
}

func (t *table[V]) copy() table[V]     { return table[V]{*t.tree.Copy()} }
func (t *table[V]) len() int           { return t.tree.Len() }
func (t *table[V]) put(k key, value V) { t.tree.Set(row{k, value}) }
func (t *table[V]) delete(k key)       { t.tree.Delete(row{key: k}) }

func (t *table[V]) lookup(k key) (V, bool) {
	found, _ := t.tree.Get(row{key: k})
	value, ok := found.value.(V)
	return value, ok
}

// get returns the zero value for a row that is not there.
func (t *table[V]) get(k key) V {
	value, _ := t.lookup(k)
	return value
}

// all yields every value, in order.
func (t *table[V]) all() iter.Seq[V] { return t.allFrom(key{}) }

// allFrom is all, starting at from.
func (t *table[V]) allFrom(from key) iter.Seq[V] {
	return func(yield func(V) bool) {
		t.tree.Ascend(row{key: from}, func(r row) bool { return yield(r.value.(V)) })
	}
}

// upFrom yields the values of from's group, in order, starting at from.
func (t *table[V]) upFrom(from key) iter.Seq[V] {
	return func(yield func(V) bool) {
		t.tree.Ascend(row{key: from}, func(r row) bool { return r.key.group == from.group && yield(r.value.(V)) })
	}
}

// downFrom is upFrom in reverse.
func (t *table[V]) downFrom(from key) iter.Seq[V] {
	return func(yield func(V) bool) {
		t.tree.Descend(row{key: from}, func(r row) bool { return r.key.group == from.group && yield(r.value.(V)) })
	}
}
