package persist

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"
)

// idleWriteInterval is the time between change sets when Interval is zero and no reply is waiting.
const idleWriteInterval = 500 * time.Millisecond

// WaitDurable returns once all that has changed so far is on disk, or the disk is
// failing. Concurrent callers share a change set, and so an fsync.
func (s *Store) WaitDurable() error {
	s.mu.Lock()
	synced := s.synced
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return s.dir.Health.Await(synced)
}

// write makes change sets until the Store is closed.
func (s *Store) write() error {
	// A change that just misses one change set is durable only once the next is written.
	// So change sets start twice in each Interval, which leaves half of it for the write.
	tick := time.NewTicker(cmp.Or(s.Interval/2, idleWriteInterval))
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-s.wake:
		case <-s.stop:
			return s.finish()
		}
		s.writeChanges(false)
	}
}

func (s *Store) finish() error {
	s.writeChanges(true) // even an empty change set records the time of the stop
	s.highWater.close()
	s.compacting.Lock()
	// Pebble notices a missing table but not a missing write-ahead log, so flush to tables.
	return errors.Join(s.db.Flush(), s.db.Close())
}

func (s *Store) writeChanges(evenIfEmpty bool) {
	s.mu.Lock()
	synced := s.synced
	s.synced = make(chan struct{})
	s.mu.Unlock()

	step := s.schedule.Prepare(math.MaxInt)
	if step.Starts {
		s.rewrittenFrom = s.nextRow
	}
	start, bytes := time.Now(), 0
	s.feed.Next(evenIfEmpty || step.Ends, func(chunk []byte, last bool) {
		for bytes += len(chunk); len(chunk) > rowBytes; chunk = chunk[rowBytes:] {
			s.writeRow(chunk[:rowBytes], endsNothing, false)
		}
		if last {
			s.writeRow(chunk, endsChangeSet, step.Ends)
		} else {
			s.writeRow(chunk, endsChunk, false)
		}
	})
	s.schedule.Wrote(step, bytes)

	s.mu.Lock()
	s.durableAt, s.durableRows = start, s.nextRow
	s.written += int64(bytes)
	s.mu.Unlock()
	close(synced)

	s.raiseHighWater()
	if step.Ends {
		s.uncompacted = s.rewrittenFrom
	}
	if s.uncompacted > 0 && s.compacting.TryLock() {
		go s.compact(s.uncompacted)
		s.uncompacted = 0
	}
}

func (s *Store) writeRow(row []byte, ends ending, dropOld bool) {
	batch := s.db.NewBatch()
	_ = batch.Set(rowKey(s.nextRow, ends), row, nil) // only an indexed batch can fail
	if dropOld {
		_ = batch.DeleteRange(beforeRows, firstKey(s.rewrittenFrom), nil)
	}
	s.dir.Commit(batch, ends == endsChangeSet)
	s.nextRow++
}

// compact frees the space of the rows before one, which have been deleted.
func (s *Store) compact(before uint64) {
	defer s.compacting.Unlock()
	if err := s.db.Compact(context.Background(), beforeRows, firstKey(before), false); err != nil {
		s.Logger.Error("cannot free the space of old rows", "error", err)
	}
}
