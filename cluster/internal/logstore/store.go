// Package logstore keeps the Raft logs of all a node's groups in one Pebble database.
//
// Appending to a log does not wait for the disk. Writes gather in one batch, which
// is committed with one sync when somebody needs it to be durable, so that a round
// of replication costs a node one sync however many groups are in it. Package
// transport says why Raft is safe with that. The store promises:
//
//  1. Writes become durable in the order in which they were made, across all groups.
//     A crash loses only a suffix of them.
//  2. Every write but Log.StoreLogs is durable when it returns. So are, by 1, all
//     the entries that were appended before a term or a vote was stored.
//  3. Reads see every write, durable or not: an entry stays in memory at least
//     until it is in Pebble.
package logstore

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"rlserver/internal/datadir"
)

// A Store is a node's database. It is safe for concurrent use.
type Store struct {
	dir  *datadir.Dir
	db   *pebble.DB
	logs [math.MaxUint8 + 1]Log

	wake    chan struct{} // asks the syncer to commit the open batch
	stopped chan struct{}

	mu          sync.Mutex // guards these, and the fields of every Log
	open        *batch     // takes new writes; nil if there are none
	cachedBytes int
}

// A batch is writes that share a sync.
type batch struct {
	rows    *pebble.Batch
	wanted  bool          // somebody has asked for the sync
	durable chan struct{} // closed after the sync
}

func (b *batch) isDurable() bool {
	select {
	case <-b.durable:
		return true
	default:
		return false
	}
}

// Open opens the database of a directory, and marks it with the directory's format.
func Open(dir *datadir.Dir) (*Store, error) {
	s := &Store{dir: dir, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	err := dir.Read(s.loadBounds)
	if err != nil {
		return nil, err
	}
	if s.db, err = dir.Open(); err != nil {
		return nil, err
	}
	go s.syncBatches()
	// An older release must refuse the directory before it can meet a row that it would misread.
	return s, dir.Health.UnlessFailing(func() error {
		s.Put([]byte(datadir.FormatKey), fmt.Append(nil, "rlserver ", dir.Format))
		return nil
	})
}

func (s *Store) loadBounds(db *pebble.DB) error {
	for group := range s.logs {
		s.logs[group] = Log{store: s, group: byte(group)}
		if err := s.logs[group].loadBounds(db); err != nil {
			return s.dir.Damaged(err)
		}
	}
	return nil
}

// Close syncs what has been written. Nothing may use the store during or after it.
func (s *Store) Close() error {
	s.StartSync()
	close(s.wake)
	<-s.stopped
	return s.db.Close()
}

// Log returns a group's log.
func (s *Store) Log(group byte) *Log { return &s.logs[group] }

// Put stores a row durably. Keys that start with 'g' belong to the groups.
func (s *Store) Put(key, value []byte) {
	s.write(func(rows *pebble.Batch) { _ = rows.Set(key, value, nil) })
}

// Get returns a row that Put stored, or nil.
func (s *Store) Get(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer closer.Close()
	return slices.Clone(value), nil
}

// StartSync starts to make everything written so far durable, and does not wait.
func (s *Store) StartSync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		s.want(s.open)
	}
}

// write calls fill with s.mu held, and waits until its rows are durable. Adding a
// row cannot fail, since the batch has no index.
func (s *Store) write(fill func(rows *pebble.Batch)) {
	s.mu.Lock()
	b := s.openBatch()
	fill(b.rows)
	s.want(b)
	s.mu.Unlock()
	<-b.durable
}

// openBatch is called with s.mu held.
func (s *Store) openBatch() *batch {
	if s.open == nil {
		s.open = &batch{rows: s.db.NewBatch(), durable: make(chan struct{})}
	}
	return s.open
}

// want asks for a batch's sync. It is called with s.mu held. Only the open batch
// can be unwanted, and the syncer takes one batch for each wake, so the send never blocks.
func (s *Store) want(b *batch) {
	if !b.wanted {
		b.wanted = true
		s.wake <- struct{}{}
	}
}

// syncBatches is the node's one syncer. Writes that arrive during a sync share the next.
func (s *Store) syncBatches() {
	defer close(s.stopped)
	for range s.wake {
		runtime.Gosched() // groups that are about to append join this sync
		s.mu.Lock()
		b := s.open
		s.open = nil
		s.mu.Unlock()

		s.dir.Commit(b.rows, true)
		b.rows = nil
		close(b.durable)
		s.evict()
	}
}
