package persist

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

const patience = 30 * time.Second

var quiet = slog.New(slog.DiscardHandler)

// A fixture is an engine and its Store.
type fixture struct {
	*Store
	t      *testing.T
	engine *engine.Engine
	closed bool
}

// tryOpen opens a Store that makes a change set only when it is asked to.
func tryOpen(t *testing.T, files vfs.FS, dir string, clock *enginetest.Clock) (*fixture, error) {
	t.Helper()
	f := &fixture{t: t, engine: engine.New(engine.Options{Clock: clock})}
	t.Cleanup(f.close)
	var err error
	f.Store, err = Open(t.Context(), f.engine, Options{Dir: dir, FS: files, Interval: time.Hour, Logger: quiet})
	return f, err
}

func open(t *testing.T, files vfs.FS, dir string, clock *enginetest.Clock) *fixture {
	t.Helper()
	f, err := tryOpen(t, files, dir, clock)
	require.NoError(t, err)
	return f
}

func (f *fixture) close() {
	if f.closed {
		return
	}
	f.closed = true
	defer f.engine.Close()
	if f.Store != nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		require.NoError(f.t, f.Close(ctx))
	}
}

var hourly = limit.Limit{Algorithm: limit.Sliding, Max: 20, Window: time.Hour}

func (f *fixture) charge(key string, lim limit.Limit, cost int64) limit.Decision {
	f.t.Helper()
	d, err := f.engine.Decide(key, lim, cost)
	require.NoError(f.t, err)
	return d
}

func (f *fixture) left(key string) int64 { return f.charge(key, hourly, 0).Remaining }

func (f *fixture) keys() int { return f.engine.NewTx().Stats().Keys() }

func numbered(i int) engine.Key { return engine.KeyOf(fmt.Append(nil, "key:", i)) }

// setAll stores a number in several keys, in one Run, padded to a length.
func (f *fixture) setAll(keys []engine.Key, n, length int) {
	tx := f.engine.NewTx()
	tx.Run(engine.AllLocks, f.engine.Now(), func() {
		for _, key := range keys {
			_ = tx.Set(key, fmt.Appendf(nil, "%0*d", length, n), engine.Never) // fails only for a long key
		}
	})
}

func (f *fixture) getAll(keys []engine.Key) (ns []int) {
	tx := f.engine.NewTx()
	tx.Run(engine.AllLocks, f.engine.Now(), func() {
		for _, key := range keys {
			text, _, _ := tx.Get(key)
			n, _ := strconv.Atoi(string(text))
			ns = append(ns, n)
		}
	})
	return ns
}

// edit changes the database in a directory that is not in use.
func edit(t *testing.T, dir string, change func(*pebble.DB) error) {
	t.Helper()
	db, err := pebble.Open(filepath.Join(dir, kind.Database), nil)
	require.NoError(t, err)
	require.NoError(t, change(db))
	require.NoError(t, db.Close())
}
