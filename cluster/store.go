package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"rlserver/internal/datadir"
)

// Format is the version of what a node stores. Package peer has the version of what nodes send each other.
const Format = 2

var (
	kind        = datadir.Kind{Database: datadir.OfNode, Format: Format, MemTableBytes: 8 << 20}
	identityKey = []byte("identity")
)

// A group's rows start with 'g', its number, and one of these.
const (
	placeRow  = 'm' // see place
	logRows   = 'l' // by index
	valueRows = 'v' // Raft's term and vote, by name
)

// A store is a node's database. All groups share it, and so share fsyncs.
type store struct {
	dir *datadir.Dir
	db  *pebble.DB
}

func openStore(dir *datadir.Dir) (*store, error) {
	if err := dir.Read(func(*pebble.DB) error { return nil }); err != nil {
		return nil, err
	}
	db, err := dir.Open()
	if err != nil {
		return nil, err
	}
	// An older release must refuse the directory before it can meet a row that it would misread.
	s := &store{dir, db}
	return s, dir.Health.UnlessFailing(func() error {
		s.write(func(b *pebble.Batch) { _ = b.Set([]byte(datadir.FormatKey), fmt.Append(nil, "rlserver ", Format), nil) })
		return nil
	})
}

// write commits what fill puts in a batch. Only a batch with an index can fail to take a row.
func (s *store) write(fill func(*pebble.Batch)) {
	batch := s.db.NewBatch()
	fill(batch)
	s.dir.Commit(batch, true)
}

// read returns nil for a row that is not there.
func (s *store) read(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer closer.Close()
	return slices.Clone(value), nil
}

// set and get keep the node's own few records, as JSON.
func (s *store) set(key []byte, record any) {
	value, _ := json.Marshal(record) // they are plain structs
	s.write(func(b *pebble.Batch) { _ = b.Set(key, value, nil) })
}

func (s *store) get(key []byte, record any) (found bool, err error) {
	value, err := s.read(key)
	if value != nil {
		err = json.Unmarshal(value, record)
	}
	if err != nil {
		return false, s.dir.Damaged(err)
	}
	return value != nil, nil
}

// A groupStore is one group's part of a store: a raft.LogStore and a raft.StableStore.
type groupStore struct {
	*store
	number int
}

func (s groupStore) key(rows byte, rest ...byte) []byte {
	return append([]byte{'g', byte(s.number), rows}, rest...)
}

func (s groupStore) logKey(index uint64) []byte {
	return binary.BigEndian.AppendUint64(s.key(logRows), index)
}

// clear deletes all that Raft has stored.
func (s groupStore) clear() {
	s.write(func(b *pebble.Batch) {
		_ = b.DeleteRange(s.key(logRows), s.key(logRows+1), nil)
		_ = b.DeleteRange(s.key(valueRows), s.key(valueRows+1), nil)
	})
}

func (s groupStore) FirstIndex() (uint64, error) { return s.end((*pebble.Iterator).First) }
func (s groupStore) LastIndex() (uint64, error)  { return s.end((*pebble.Iterator).Last) }

func (s groupStore) end(seek func(*pebble.Iterator) bool) (index uint64, err error) {
	rows, err := s.db.NewIter(&pebble.IterOptions{LowerBound: s.key(logRows), UpperBound: s.key(logRows + 1)})
	if err != nil {
		return 0, err
	}
	if seek(rows) {
		index = binary.BigEndian.Uint64(rows.Key()[len(s.key(logRows)):])
	}
	return index, rows.Close()
}

// A log entry is stored as its term, its type and its data.
const logHeaderBytes = 9

func (s groupStore) GetLog(index uint64, log *raft.Log) error {
	value, err := s.read(s.logKey(index))
	switch {
	case err != nil:
		return err
	case value == nil:
		return raft.ErrLogNotFound
	case len(value) < logHeaderBytes:
		return fmt.Errorf("log entry %d is cut short", index)
	}
	*log = raft.Log{Index: index, Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]), Data: value[logHeaderBytes:]}
	return nil
}

func (s groupStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s groupStore) StoreLogs(logs []*raft.Log) error {
	s.write(func(b *pebble.Batch) {
		for _, log := range logs {
			key := s.logKey(log.Index)
			row := b.SetDeferred(len(key), logHeaderBytes+len(log.Data))
			copy(row.Key, key)
			binary.BigEndian.PutUint64(row.Value, log.Term)
			row.Value[8] = byte(log.Type)
			copy(row.Value[logHeaderBytes:], log.Data)
			_ = row.Finish()
		}
	})
	return nil
}

func (s groupStore) DeleteRange(first, last uint64) error {
	s.write(func(b *pebble.Batch) { _ = b.DeleteRange(s.logKey(first), s.logKey(last+1), nil) })
	return nil
}

// compact frees the space of the entries that have been deleted from the start.
func (s groupStore) compact(ctx context.Context) error {
	first, err := s.FirstIndex()
	if err != nil {
		return err
	}
	end := s.logKey(first)
	if first == 0 {
		end = s.key(logRows + 1)
	}
	return s.db.Compact(ctx, s.key(logRows), end, false)
}

// IsMonotonic has Raft delete the whole log when a snapshot takes its place.
func (groupStore) IsMonotonic() bool { return true }

func (s groupStore) Set(name, value []byte) error {
	s.write(func(b *pebble.Batch) { _ = b.Set(s.key(valueRows, name...), value, nil) })
	return nil
}

func (s groupStore) Get(name []byte) ([]byte, error) { return s.read(s.key(valueRows, name...)) }

func (s groupStore) SetUint64(name []byte, n uint64) error {
	return s.Set(name, binary.AppendUvarint(nil, n))
}

func (s groupStore) GetUint64(name []byte) (uint64, error) {
	value, err := s.Get(name)
	n, _ := binary.Uvarint(value)
	return n, err
}
