package persist

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"rlserver/engine"
)

const progressEvery = time.Second

// A logExtent is what load found.
type logExtent struct {
	end   uint64 // the number after that of the last row of the last whole change set
	bytes int
}

// load applies the log to e.
func (s *Store) load(ctx context.Context, db *pebble.DB, e *engine.Engine) (log logExtent, err error) {
	rows, err := db.NewIter(&pebble.IterOptions{LowerBound: beforeRows, UpperBound: afterRows})
	if err != nil {
		return log, err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	if log.end, err = endOfChangeSets(rows); err != nil {
		return log, err
	}
	if highWater := s.readHighWater(""); highWater > log.end {
		return log, fmt.Errorf("it had %d rows, and has %d now", highWater, log.end)
	}

	tx, start, reportAt := e.NewTx(), time.Now(), progressEvery
	var first, next uint64
	var chunk []byte // the rows read so far of a chunk that spans several
	for rows.First(); next < log.end; rows.Next() {
		if !rows.Valid() {
			return log, fmt.Errorf("row %d cannot be read", next)
		}
		number, ends, errKey := parseRowKey(rows.Key())
		if next == 0 {
			first, next = number, number
		}
		row, errValue := rows.ValueAndErr()
		if err := errors.Join(errKey, errValue, ctx.Err()); err != nil {
			return log, err
		}
		if number != next {
			return log, fmt.Errorf("row %d is missing", next)
		}
		if next, log.bytes = next+1, log.bytes+len(row); chunk != nil || ends == endsNothing {
			chunk = append(chunk, row...)
			row = chunk
		}
		if ends == endsNothing {
			continue
		}
		if chunk, err = nil, tx.Apply(row); err != nil {
			return log, fmt.Errorf("in row %d, %w", number, err)
		}
		if time.Since(start) > reportAt {
			reportAt += progressEvery
			s.Logger.Info("loading", "percent", 100*(next-first)/(log.end-first), "keys", tx.Stats().Keys())
		}
	}
	s.Logger.Info("loaded", "dir", s.Dir, "keys", tx.Stats().Keys(), "took", time.Since(start).Round(time.Millisecond))
	return log, nil
}

func endOfChangeSets(rows *pebble.Iterator) (uint64, error) {
	for rows.Last(); rows.Valid(); rows.Prev() {
		if number, ends, err := parseRowKey(rows.Key()); ends == endsChangeSet || err != nil {
			return number + 1, err
		}
	}
	return 0, rows.Error()
}
