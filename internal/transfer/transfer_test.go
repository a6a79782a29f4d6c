package transfer_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/exportfile"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/internal/transfer"
	"rlserver/persist"
	"rlserver/server"
)

// A fixture is a server on loopback, on a clock that stands still.
type fixture struct {
	*resptest.Client
	t     *testing.T
	redis *redis.Client
}

func newEngine(t *testing.T, memory int64) *engine.Engine {
	t.Helper()
	e := engine.New(engine.Options{Clock: new(enginetest.Clock), Memory: engine.NewMemory(memory)})
	t.Cleanup(e.Close)
	return e
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	return serve(t, newEngine(t, 0), nil)
}

func serve(t *testing.T, e *engine.Engine, disk *persist.Store) *fixture {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	srv := server.New(service.New(e, service.Config{Disk: disk, Logger: slog.New(slog.DiscardHandler)}), server.Config{})
	go srv.Serve(l, nil)
	t.Cleanup(func() { assert.NoError(t, srv.Shutdown(context.Background())) })
	client := redis.NewClient(&redis.Options{Addr: l.Addr().String(), MaxRetries: -1, ReadTimeout: resptest.Patience})
	t.Cleanup(func() { client.Close() })
	return &fixture{resptest.Dial(t, "tcp", l.Addr().String()), t, client}
}

func noProgress(_, _ int64) {}

func (f *fixture) export() []byte {
	f.t.Helper()
	var file bytes.Buffer
	_, err := transfer.Export(f.t.Context(), f.redis, &file, noProgress)
	require.NoError(f.t, err)
	return file.Bytes()
}

func (f *fixture) importFile(file []byte) (engine.Imported, error) {
	return transfer.Import(f.t.Context(), f.redis, bytes.NewReader(file), noProgress)
}

// manyKeys, as fill makes them, take several chunks.
const manyKeys = 1000

func (f *fixture) fill() *fixture {
	f.t.Helper()
	require.Equal(f.t, "nil", f.Call("EVAL", "for i = 1, ARGV[1] do redis.call('SET', i, string.rep('x', 1500)) end", "0", fmt.Sprint(manyKeys)).String())
	return f
}

func TestEveryDatabaseAndLoadedScriptMoves(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	sha := from.Call("SCRIPT", "LOAD", "return 42").Text
	for db := range engine.Databases {
		from.Do(fmt.Sprint("SELECT ", db))
		from.Do(fmt.Sprint("SET k ", db))
	}
	counts, err := to.importFile(from.export())
	require.NoError(t, err)
	assert.Equal(t, engine.Imported{Added: engine.Databases}, counts)
	assert.Equal(t, "42", to.Do("EVALSHA "+sha+" 0"))
	for db := range engine.Databases {
		to.Do(fmt.Sprint("SELECT ", db))
		assert.Equal(t, fmt.Sprint(db), to.Call("GET", "k").Text)
	}
}

func TestAKeyLargerThanAnyCommandOrReplyMoves(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	const elements = 17
	element := func(i int) string { return strings.Repeat(string(rune('a'+i)), 4<<20) }
	for i := range elements {
		from.Call("RPUSH", "list", element(i))
	}
	file := from.export()
	_, err := to.importFile(file)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprint(elements), to.Do("LLEN list"))
	for _, i := range []int{0, 9, elements - 1} {
		assert.Zero(t, strings.Compare(element(i), to.Call("LINDEX", "list", fmt.Sprint(i)).Text), i)
	}

	small := serve(t, newEngine(t, 8<<20), nil)
	_, err = small.importFile(file)
	assert.ErrorContains(t, err, "OOM the keys do not fit in --maxmemory")
}

func TestAFlushFailsAnExportAndLeavesItsFileUnusable(t *testing.T) {
	f := newFixture(t).fill()
	var file bytes.Buffer
	_, err := transfer.Export(t.Context(), f.redis, &file, func(_, _ int64) { assert.NoError(t, f.redis.FlushDB(t.Context()).Err()) })
	assert.ErrorContains(t, err, "flushed")
	assert.ErrorIs(t, exportfile.Check(&file), exportfile.ErrCut)
}

func TestKeysThatAreRenamedDuringAnExportAreInItOnce(t *testing.T) {
	from, to := newFixture(t).fill(), newFixture(t)
	var file bytes.Buffer
	prefix := ""
	keys, err := transfer.Export(t.Context(), from.redis, &file, func(_, _ int64) {
		const renameAll = "for i = 1, ARGV[2] do redis.call('RENAME', ARGV[1] .. i, 'x' .. ARGV[1] .. i) end"
		require.Equal(t, "nil", from.Call("EVAL", renameAll, "0", prefix, fmt.Sprint(manyKeys)).String())
		prefix += "x"
	})
	require.NoError(t, err)
	assert.Equal(t, int64(manyKeys), keys)
	counts, err := to.importFile(file.Bytes())
	require.NoError(t, err)
	assert.Equal(t, engine.Imported{Added: manyKeys}, counts)
	assert.Equal(t, "2", to.Do(fmt.Sprint("EXISTS 1 ", manyKeys)), "under the names that they had when it began")
}

func TestAnExportFailsRatherThanHoldTooManyRenamedKeys(t *testing.T) {
	f := newFixture(t)
	const keys = 12
	for i := range keys {
		f.Call("SET", fmt.Sprint(i), strings.Repeat("x", 4<<20))
	}
	var file bytes.Buffer
	_, err := transfer.Export(t.Context(), f.redis, &file, func(_, _ int64) {
		for i := range keys {
			f.Call("RENAME", fmt.Sprint(i), fmt.Sprint("x", i))
		}
	})
	assert.ErrorContains(t, err, engine.ErrRenamed.Error())
	assert.ErrorIs(t, exportfile.Check(&file), exportfile.ErrCut)
}

func TestAbandonedExportsDoNotBlockNewOnes(t *testing.T) {
	f := newFixture(t).fill()
	var tickets []string
	for range 40 {
		ticket := f.Call("RL.EXPORT", "BEGIN").Items[0].Text
		require.Len(t, f.Call("RL.EXPORT", "READ", ticket, "0").Items, 4)
		tickets = append(tickets, ticket)
	}
	assert.Contains(t, f.Call("RL.EXPORT", "READ", tickets[0], "1").String(), "no longer has this transfer")
	assert.Len(t, f.Call("RL.EXPORT", "READ", tickets[39], "1").Items, 4)
	assert.NoError(t, exportfile.Check(bytes.NewReader(f.export())))
}

func TestAFlushFailsAnImport(t *testing.T) {
	file, to := newFixture(t).fill().export(), newFixture(t)
	_, err := transfer.Import(t.Context(), to.redis, bytes.NewReader(file), func(done, total int64) {
		if done == total {
			assert.NoError(t, to.redis.FlushAll(t.Context()).Err())
		}
	})
	assert.ErrorContains(t, err, "flushed")
}

func TestABadFileChangesNothingAndABadPipeSaysWhatItChanged(t *testing.T) {
	file := newFixture(t).fill().export()
	damaged := slices.Clone(file)
	damaged[len(file)*3/4]++
	for want, bad := range map[error][]byte{exportfile.ErrCut: file[:len(file)-1], exportfile.ErrDamaged: damaged} {
		to := newFixture(t)
		_, err := to.importFile(bad)
		assert.ErrorIs(t, err, want)
		assert.Equal(t, "0", to.Do("DBSIZE"))

		taken, err := transfer.Import(t.Context(), to.redis, io.MultiReader(bytes.NewReader(bad)), noProgress)
		assert.ErrorIs(t, err, want)
		assert.NotZero(t, taken.Added)
		assert.Equal(t, fmt.Sprint(taken.Added), to.Do("DBSIZE"))

		rest, err := to.importFile(file)
		require.NoError(t, err)
		assert.Equal(t, engine.Imported{Added: manyKeys - taken.Added, Kept: taken.Added}, rest)
	}
}

func TestCopyingFromAnRlserverSaysToExport(t *testing.T) {
	from := newFixture(t)
	from.Do("RL.SLIDING k 5 1m")
	_, err := transfer.Copy(t.Context(), newFixture(t).redis, transfer.Source{Options: redis.Options{Addr: from.redis.Options().Addr}, Match: "*"}, noProgress)
	assert.ErrorContains(t, err, "pipe rlserver export")
}

func TestAnImportStopsAtTheMemoryCap(t *testing.T) {
	e := newEngine(t, 1<<20)
	_, err := serve(t, e, nil).importFile(newFixture(t).fill().export())
	assert.ErrorIs(t, err, transfer.ErrUnconfirmed)
	assert.ErrorContains(t, err, "--maxmemory")
	assert.LessOrEqual(t, e.Memory().Used(), e.Memory().Limit())
}

func TestAnImportIsOnDiskWhenItReturns(t *testing.T) {
	open := func(fs vfs.FS) (*engine.Engine, *persist.Store) {
		e := newEngine(t, 0)
		disk, err := persist.Open(t.Context(), e, persist.Options{Dir: "counts", FS: fs, Interval: time.Hour, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, disk.Close(context.Background())) })
		return e, disk
	}
	fs := vfs.NewCrashableMem()
	e, disk := open(fs)
	_, err := serve(t, e, disk).importFile(newFixture(t).fill().export())
	require.NoError(t, err)
	e, _ = open(fs.CrashClone(vfs.CrashCloneCfg{}))
	assert.Equal(t, manyKeys, e.NewTx().Stats().Keys())
}

func TestTheServerRefusesWhatNoExportHolds(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	from.Call("SCRIPT", "LOAD", "return 42")
	file, err := exportfile.NewReader(bytes.NewReader(from.export()))
	require.NoError(t, err)
	chunk, err := file.Next()
	require.NoError(t, err)

	ticket := to.Call("RL.IMPORT", "BEGIN").Items[0].Text
	put := func(ticket, offset, piece string) string {
		return to.Call("RL.IMPORT", "PUT", ticket, offset, piece).String()
	}
	assert.Contains(t, put(ticket, "0", strings.Replace(string(chunk), "return 42", "return 43", 1)), "not a script under its own SHA-1")
	assert.Contains(t, put(ticket, "0", "\x01\x00"), "malformed", "a record that would flush")
	assert.Contains(t, put(ticket, "5", string(chunk)), "no longer has this transfer")
	assert.Contains(t, put("1"+ticket, "0", string(chunk)), "invalid ticket")
	assert.Contains(t, put(from.Call("RL.IMPORT", "BEGIN").Items[0].Text, "0", string(chunk)), "restarted")
	assert.Contains(t, to.Do("RL.EXPORT PART "+to.Call("RL.EXPORT", "BEGIN").Items[0].Text+" 0"), "no longer has this transfer")
	assert.Equal(t, "[0 0 0 0]", put(ticket, "0", string(chunk)))
}
