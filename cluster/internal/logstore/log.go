package logstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// A group's keys start with 'g', its number, and one of these.
const (
	memberRow = 'm' // see MemberKey
	entryRows = 'l' // by index
	valueRows = 'v' // Raft's term and vote, by name
)

// An entry is stored as its term, its type and its data.
const entryHeaderBytes = 9

// A Log is one group's part of a Store: a raft.LogStore and a raft.StableStore.
// It keeps the data of the entries that it is given, which must not change afterwards.
type Log struct {
	store *Store
	group byte

	first, last uint64        // zero if the log is empty
	tail        []cachedEntry // consecutive entries, ending at last
	cachedBytes int
}

func (l *Log) key(rows byte, rest ...byte) []byte {
	return append([]byte{'g', l.group, rows}, rest...)
}

func (l *Log) entryKey(index uint64) []byte {
	key := [11]byte{'g', l.group, entryRows}
	binary.BigEndian.PutUint64(key[3:], index)
	return key[:]
}

// MemberKey is the key of a row about the group that Clear leaves alone.
func (l *Log) MemberKey() []byte { return l.key(memberRow) }

func (l *Log) loadBounds(db *pebble.DB) error {
	prefix := l.key(entryRows)
	rows, err := db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: l.key(entryRows + 1)})
	if err != nil {
		return err
	}
	if rows.First() {
		l.first = binary.BigEndian.Uint64(rows.Key()[len(prefix):])
		if rows.Last() {
			l.last = binary.BigEndian.Uint64(rows.Key()[len(prefix):])
		}
	}
	return rows.Close()
}

func (l *Log) bounds() (first, last uint64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.first, l.last
}

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

// GetLog implements raft.LogStore.
func (l *Log) GetLog(index uint64, log *raft.Log) error {
	l.store.mu.Lock()
	entry, inBounds := l.cached(index), l.first <= index && index <= l.last
	if entry != nil {
		*log = raft.Log{Index: index, Term: entry.term, Type: entry.kind, Data: entry.data}
	}
	l.store.mu.Unlock()
	switch {
	case entry != nil:
		return nil
	case !inBounds:
		return raft.ErrLogNotFound
	}

	value, err := l.store.Get(l.entryKey(index))
	switch {
	case err != nil:
		return err
	case value == nil:
		return raft.ErrLogNotFound
	case len(value) < entryHeaderBytes:
		return fmt.Errorf("log entry %d is cut short", index)
	}
	*log = raft.Log{Index: index, Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]), Data: value[entryHeaderBytes:]}
	return nil
}

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

// StoreLogs appends consecutive entries. They are not durable until SyncThrough returns.
func (l *Log) StoreLogs(logs []*raft.Log) error {
	if len(logs) == 0 {
		return nil
	}
	// Raft skips indexes after a crash that came between installing a snapshot and
	// deleting the log. The cache cannot hold a gap, so it starts afresh.
	_, last := l.bounds()
	consecutive := logs[0].Index == last+1
	if !consecutive {
		l.Sync()
	}

	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if !consecutive {
		l.uncache(l.tail)
		l.tail = nil
	}
	b := s.openBatch()
	for _, log := range logs {
		key := l.entryKey(log.Index)
		row := b.rows.SetDeferred(len(key), entryHeaderBytes+len(log.Data))
		copy(row.Key, key)
		binary.BigEndian.PutUint64(row.Value, log.Term)
		row.Value[8] = byte(log.Type)
		copy(row.Value[entryHeaderBytes:], log.Data)
		_ = row.Finish() // see Store.write

		l.tail = append(l.tail, cachedEntry{log.Term, log.Type, log.Data, b})
		l.cachedBytes += cap(log.Data)
		s.cachedBytes += cap(log.Data)
	}
	if l.last = logs[len(logs)-1].Index; l.first == 0 {
		l.first = logs[0].Index
	}
	for len(l.tail) > maxCachedEntries && l.canEvict() {
		l.evictOldest()
	}
	return nil
}

// Sync returns once every entry that has been appended is durable.
func (l *Log) Sync() { l.SyncThrough(math.MaxUint64) }

// SyncThrough returns once the entries up to an index are durable.
func (l *Log) SyncThrough(index uint64) {
	l.store.mu.Lock()
	entry := l.cached(min(index, l.last))
	if entry == nil { // only durable entries leave the cache
		l.store.mu.Unlock()
		return
	}
	b := entry.batch
	l.store.want(b)
	l.store.mu.Unlock()
	<-b.durable
}

// DeleteRange deletes the entries from first to last, which are a prefix or a suffix of the log.
func (l *Log) DeleteRange(first, last uint64) error {
	l.SyncThrough(last) // only durable entries may leave the cache
	l.store.write(func(rows *pebble.Batch) {
		if first, last = max(first, l.first), min(last, l.last); first > last {
			return
		}
		_ = rows.DeleteRange(l.entryKey(first), l.entryKey(last+1), nil)
		switch cached := uint64(len(l.tail)); {
		case last < l.last:
			deleted := cached - min(cached, l.last-last)
			l.uncache(l.tail[:deleted])
			l.first, l.tail = last+1, l.tail[deleted:]
		case first > l.first:
			kept := cached - min(cached, last-first+1)
			l.uncache(l.tail[kept:])
			l.last, l.tail = first-1, l.tail[:kept]
		default:
			l.uncache(l.tail)
			l.first, l.last, l.tail = 0, 0, nil
		}
	})
	return nil
}

// Clear deletes all that Raft has stored.
func (l *Log) Clear() {
	l.store.write(func(rows *pebble.Batch) {
		_ = rows.DeleteRange(l.key(entryRows), l.key(entryRows+1), nil)
		_ = rows.DeleteRange(l.key(valueRows), l.key(valueRows+1), nil)
		l.uncache(l.tail)
		l.first, l.last, l.tail = 0, 0, nil
	})
}

// Compact frees the disk space of the entries that have been deleted from the start.
func (l *Log) Compact(ctx context.Context) error {
	end := l.key(entryRows + 1)
	if first, _ := l.bounds(); first != 0 {
		end = l.entryKey(first)
	}
	return l.store.db.Compact(ctx, l.key(entryRows), end, false)
}

// IsMonotonic has Raft delete the whole log when a snapshot takes its place.
func (*Log) IsMonotonic() bool { return true }

// Set implements raft.StableStore.
func (l *Log) Set(name, value []byte) error {
	l.store.Put(l.key(valueRows, name...), value)
	return nil
}

// Get implements raft.StableStore.
func (l *Log) Get(name []byte) ([]byte, error) { return l.store.Get(l.key(valueRows, name...)) }

// SetUint64 implements raft.StableStore.
func (l *Log) SetUint64(name []byte, n uint64) error {
	return l.Set(name, binary.AppendUvarint(nil, n))
}

// GetUint64 implements raft.StableStore.
func (l *Log) GetUint64(name []byte) (uint64, error) {
	value, err := l.Get(name)
	n, _ := binary.Uvarint(value)
	return n, err
}
