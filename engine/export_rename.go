package engine

import (
	"fmt"
	"slices"
	"sync"

	"rlserver/engine/internal/store"
)

// A scan would miss a key that is renamed from ahead of its cursor to behind it, and
// list twice one that is renamed the other way. So before a rename, each export that
// is under way gets a copy of whichever of the two keys it has not reached, and then
// skips them. Some limiter libraries rename a key in every window.

// maxRenamedBytes bounds the memory that one Export holds for renamed keys.
const maxRenamedBytes = 16 << 20

// ErrRenamed fails an Export that would need more than maxRenamedBytes.
var ErrRenamed = fmt.Errorf("over %d MiB of keys were renamed during the export: read it faster, or at a quieter time", maxRenamedBytes>>20)

// exports is the Exports of an engine that are under way. Its lock comes after those
// of the stripes, and guards the fields of each Export that a rename uses.
type exports struct {
	mu     sync.Mutex
	active []*Export
}

// renamedKeys is what renames have left with one Export.
type renamedKeys struct {
	skip      map[keyInDB]struct{}
	skipBytes int
	records   []byte // for the next chunk; each selects its database
	keys      int    // how many those are
}

type keyInDB struct {
	db   int
	name string
}

// exportBeforeRename gives k, as it is now, to each export that has not reached it.
func (tx *Tx) exportBeforeRename(k Key) {
	all := &tx.engine.exports
	all.mu.Lock()
	at := uint64(tx.db)*ScanEnd + uint64(k.hash.Cursor())
	behind := slices.DeleteFunc(slices.Clone(all.active), func(x *Export) bool { return x.cursor > at })
	all.mu.Unlock()
	if len(behind) == 0 {
		return
	}

	key := keyInDB{tx.db, string(k.name)}
	var record []byte
	if s := tx.find(k); s.Exists() {
		record = tx.appendWhole(appendOp(nil, opSelect, int64(tx.db)), s.table, s.Entry)
	}
	tx.Then(func() { // the key's lock is still held, so no export has reached it meanwhile
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, x := range behind {
			x.addRenamed(key, record)
		}
	})
}

// addRenamed takes the record of a key, or nil if there is no such key.
func (x *Export) addRenamed(key keyInDB, record []byte) {
	r := &x.renamed
	if _, copied := r.skip[key]; copied || x.err != nil {
		return
	}
	const mapEntryBytes = 64
	if r.skipBytes += len(key.name) + mapEntryBytes; r.skipBytes+len(r.records)+len(record) > maxRenamedBytes {
		x.end(ErrRenamed)
		return
	}
	if r.skip == nil {
		r.skip = make(map[keyInDB]struct{})
	}
	r.skip[key] = struct{}{}
	if record != nil {
		r.records, r.keys = append(r.records, record...), r.keys+1
	}
}

// skips reports whether a rename has already given x this key.
func (x *Export) skips(db int, e store.Entry) bool {
	all := &x.engine.exports
	all.mu.Lock()
	defer all.mu.Unlock()
	_, copied := x.renamed.skip[keyInDB{db, string(e.Key())}]
	return copied
}
