package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/collection"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

func anyKey(int, []byte, []byte) error { return nil }

// export returns all the chunks of an export, joined.
func (f *fixture) export() (chunks []byte) {
	tx, export := f.NewTx(), f.NewExport(true)
	for {
		chunk, _, more, err := export.Next(tx, 4<<10)
		require.NoError(f.t, err)
		if chunks = append(chunks, chunk...); !more {
			return chunks
		}
	}
}

func (f *fixture) mustImport(chunks []byte) engine.Imported {
	f.t.Helper()
	counts, err := f.NewTx().Import(chunks, anyKey)
	require.NoError(f.t, err)
	return counts
}

// newFixtureAt returns an empty engine that believes a date, with a steady clock that is ahead of it.
func newFixtureAt(tb testing.TB, date time.Time, skew time.Duration) *fixture {
	tb.Helper()
	const doubted = engine.DoubtFor + time.Minute
	f := &fixture{t: tb, clock: new(enginetest.Clock)}
	f.clock.StepWall(date.Add(skew - doubted).Sub(f.clock.Wall()))
	f.Engine = engine.New(engine.Options{Clock: f.clock})
	tb.Cleanup(f.Close)
	f.clock.StepWall(-skew)
	f.clock.Advance(doubted)
	f.clock.StepWall(0)
	require.Zero(tb, f.ClockDoubt())
	return f
}

// A limitCall is a random call on a key of limits. It returns all that the caller learns.
type limitCall func(tx *engine.Tx, k engine.Key) (any, error)

// twinWindow is a multiple of every window that randomLimitCall uses.
const twinWindow = 21 * time.Second

func randomLimitCall(rng *rand.Rand) limitCall {
	token, length := fmt.Sprint("t", rng.IntN(60)), pick(rng, 50*time.Millisecond, 4*time.Second, time.Hour)
	r := limit.Request{Limit: per(kinds[pick(rng, "sliding", "sliding", "fixed", "aligned", "counter", "bucket", "bucket")], pick[int64](rng, 30, 5000), pick(rng, 70*time.Millisecond, 3*time.Second))}
	r.Cost, r.ID, r.Unit = pick[int64](rng, 0, 1, 1, 7, 20), pick(rng, "", token), pick(rng, "", "", "", "tokens")
	switch rng.IntN(8) {
	case 0:
		r.Force = true
	case 1, 2:
		r.Delay = 10 * time.Second
	case 3:
		r.Lockout = 200 * time.Millisecond
	}
	if r.Algorithm == limit.Fixed {
		if r.Keep = pick(rng, 0, 5*time.Second); rng.IntN(4) == 0 {
			r.Window, r.Aligned, r.Calendar = 0, false, limit.Calendar{Period: limit.Month}
		}
	}
	switch cost := pick[int64](rng, 0, 0, 3, 25); rng.IntN(40) {
	case 0, 1, 2, 3, 4, 5:
		return func(tx *engine.Tx, k engine.Key) (any, error) {
			return tx.Settle(k, limit.Settlement{Token: token, Cost: cost, Unit: r.Unit})
		}
	case 6:
		return func(tx *engine.Tx, k engine.Key) (any, error) {
			var d limit.Decision
			err := tx.Acquire(k, &limit.Claim{Max: 5, TTL: length, Holder: token, Cost: 1}, &d)
			return d, err
		}
	case 7:
		return func(tx *engine.Tx, k engine.Key) (any, error) {
			return tx.Finish(k, token, []limit.Cost{{Amount: cost}})
		}
	case 8:
		return func(tx *engine.Tx, k engine.Key) (any, error) { return nil, tx.Ban(k, 5*time.Millisecond) }
	case 9:
		return func(tx *engine.Tx, k engine.Key) (any, error) { return nil, tx.Assign(k, "pro", length) }
	case 10:
		return func(tx *engine.Tx, k engine.Key) (any, error) { return nil, tx.Override(k, r.Limit, length) }
	case 11, 12:
		return func(tx *engine.Tx, k engine.Key) (any, error) { return tx.Report(k) }
	}
	return func(tx *engine.Tx, k engine.Key) (any, error) {
		var d limit.Decision
		err := tx.Decide(k, &r, &d)
		return d, err
	}
}

func (f *fixture) call(key string, call limitCall) (result string) {
	err := f.Use(key, func(tx *engine.Tx, k engine.Key) error {
		value, err := call(tx, k)
		result = fmt.Sprintf("%+v", value)
		return err
	})
	return fmt.Sprint(result, err)
}

func TestImportedLimitsAnswerAsTheOriginalsOnAnySteadyClock(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, original *fixture, rng *rand.Rand) {
		var twin *fixture
		long := limit.Request{Limit: per(kinds["sliding"], 5000, 3*time.Second), Cost: 2}
		for step := range 4000 {
			if step%200 == 0 {
				// From the second time on, what was imported is exported again.
				chunks := pick(rng, original, cmp.Or(twin, original)).export()
				original.advanceMs(pick[int64](rng, 0, 0, 30, 2000))
				twin = newFixtureAt(t, original.clock.Wall(), twinWindow*time.Duration(rng.IntN(2000)-1000))
				twin.mustImport(chunks)
			}
			key, call := pick(rng, "a", "a", "a", "b", fmt.Sprint(rng.IntN(50))), randomLimitCall(rng)
			require.Equal(t, original.call(key, call), twin.call(key, call), "step %d", step)
			require.Equal(t, original.ask("a", long), twin.ask("a", long), "step %d", step)
			wait := rng.Int64N(3)
			original.advanceMs(wait)
			twin.advanceMs(wait)
		}
	})
}

func TestACounterThatMovesByPartOfAWindowGivesNothingBack(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, f *fixture, rng *rand.Rand) {
		lim := per(kinds["counter"], 1000, time.Second)
		for i := range 10 {
			f.advanceMs(rng.Int64N(300))
			f.request(limit.Request{Limit: lim, Cost: 10, ID: fmt.Sprint(i)})
		}
		twin := newFixtureAt(t, f.clock.Wall(), time.Duration(rng.IntN(10_000)+1000)*time.Millisecond)
		twin.mustImport(f.export())
		var key string
		twin.NewTx().Scan(0, 10, func(name []byte, _ engine.Type) bool { key = string(name); return true })
		assert.GreaterOrEqual(t, twin.used(key)[0], f.used(key)[0])
		assert.LessOrEqual(t, twin.used(key)[0], int64(100))
		for i := range 10 {
			twin.settle(key, fmt.Sprint(i), 0)
		}
		newFixture(t).mustImport(twin.export()) // which checks that no count is below zero
	})
}

func TestALapsedChargeDoesNotCountAgainWhenItsCounterMoves(t *testing.T) {
	f, lim := newFixture(t), per(kinds["counter"], 1000, time.Second)
	for _, id := range []string{"lapsed", "counts", "refunded"} {
		f.advanceMs(1000)
		_, err := f.Ask("k", limit.Request{Limit: lim, Cost: 10, ID: id})
		require.NoError(t, err)
	}
	f.settle("k", "refunded", 0)
	twin := newFixtureAt(t, f.clock.Wall(), 1500*time.Millisecond)
	twin.mustImport(f.export())
	assert.False(t, twin.settle("k", "lapsed", 0))
	assert.Equal(t, []int64{10}, twin.used("k"))
}

func TestNoTimePassesForAnImportIntoThePast(t *testing.T) {
	f := newFixture(t)
	f.clock.Advance(90 * 24 * time.Hour)
	bucket, month := per(kinds["bucket"], 10, time.Minute), limit.Limit{Algorithm: limit.Fixed, Max: 10, Calendar: limit.Calendar{Period: limit.Month}}
	f.ask("bucket", limit.Request{Limit: bucket, Cost: 10})
	f.ask("month", limit.Request{Limit: month, Cost: 10})

	behind := newFixture(t)
	behind.mustImport(f.export())
	assert.Equal(t, int64(6000), behind.charge("bucket", bucket).RetryAfterMs)
	assert.Equal(t, newFixture(t).charge("month", month).ResetAtMs, behind.charge("month", month).ResetAtMs, "it ends with the month of the new date")
	assert.Equal(t, []int64{10}, behind.used("month"))
}

func TestAnImportLeavesOutWhatHasEndedAndKeepsWhatIsThere(t *testing.T) {
	f, hour := newFixture(t), per(kinds["fixed"], 10, time.Hour)
	f.charge("ended", per(kinds["fixed"], 10, time.Second))
	f.charge("new", hour)
	f.charge("used", hour)
	chunks := f.export()

	to := newFixture(t)
	to.clock.Advance(time.Minute)
	to.ask("used", limit.Request{Limit: hour, Cost: 5})
	assert.Equal(t, engine.Imported{Added: 1, Kept: 1, Expired: 1}, to.mustImport(chunks))
	assert.Equal(t, (59 * time.Minute).Milliseconds(), to.ttl("new"))
	to.charge("new", hour)
	assert.Equal(t, engine.Imported{Kept: 2, Expired: 1}, to.mustImport(chunks))
	assert.Equal(t, []int64{2}, to.used("new"))
	assert.Equal(t, []int64{5}, to.used("used"))
}

func TestAKeyThatIsUsedBeforeARestoreStillGetsItsUsagePlanAndBan(t *testing.T) {
	f := newFixture(t)
	month := limit.Limit{Algorithm: limit.Fixed, Max: 1000, Calendar: limit.Calendar{Period: limit.Month}, Unit: "tokens"}
	minute := per(kinds["fixed"], 10, time.Minute)
	minute.Keep = time.Hour
	f.charge("k", minute)
	f.clock.Advance(2 * time.Minute)
	f.ask("k", limit.Request{Limit: month, Cost: 900})
	require.NoError(t, f.Use("k", func(tx *engine.Tx, k engine.Key) error {
		return errors.Join(tx.Acquire(k, &limit.Claim{Max: 5, TTL: time.Hour, Holder: "job", Cost: 1}, new(limit.Decision)),
			tx.Assign(k, "pro", limit.Forever), tx.Override(k, month, time.Hour), tx.Ban(k, time.Hour))
	}))
	chunks := f.export()

	to := newFixture(t)
	to.clock.Advance(2 * time.Minute)
	to.ask("k", limit.Request{Limit: month, Cost: 1})
	assert.Equal(t, engine.Imported{Merged: 1}, to.mustImport(chunks))
	report := func(tx *engine.Tx, k engine.Key) (any, error) { return tx.Report(k) }
	assert.Equal(t, f.call("k", report), to.call("k", report))
	assert.Equal(t, engine.Imported{Kept: 1}, to.mustImport(chunks))
}

func TestAMergeTakesTheLargerOfEachCountAndCanBeRepeated(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, from *fixture, rng *rand.Rand) {
		to := newFixture(t)
		feed := to.Lead()
		long := limit.Request{Limit: per(kinds["sliding"], 5000, 3*time.Second), Cost: 2}
		share := pick(rng, 2, 10)
		for range pick(rng, 10, 100, 700) {
			f := from
			if rng.IntN(share) == 0 {
				f = to
			}
			f.call("k", randomLimitCall(rng))
			f.ask("k", long)
			wait := rng.Int64N(5)
			from.advanceMs(wait)
			to.advanceMs(wait)
		}
		follower, chunks := to.follower(nextChanges(feed)), from.export()
		want := to.usedByLimit()
		for l, used := range from.usedByLimit() {
			want[l] = max(want[l], used)
		}
		own := to.usedByLimit()

		to.mustImport(chunks)
		for l, used := range to.usedByLimit() {
			if l.Algorithm == limit.Counter { // it takes the larger of each of its two windows
				assert.True(t, want[l] <= used && used <= want[l]+own[l], "%+v", l)
				want[l] = used
			}
		}
		assert.Equal(t, want, to.usedByLimit())
		assert.Equal(t, engine.Imported{Kept: 1}, to.mustImport(chunks))
		follower.apply(nextChanges(feed))
		assert.Equal(t, to.dump(), follower.dump())
		require.True(t, importAndUse(newFixtureAt(t, to.clock.Wall(), 0), to.export()), "its tokens still agree with its counts")
	})
}

func TestARenameThatIsRolledBackLeavesAnExportAlone(t *testing.T) {
	f := newFixture(t)
	from, to := engine.KeyOf([]byte("from")), engine.KeyOf([]byte("to"))
	small := engine.New(engine.Options{Clock: f.clock, Memory: engine.NewMemory(1)})
	defer small.Close()
	tx, export := small.NewTx(), small.NewExport(false)
	tx.Run(engine.AllLocks, engine.Instant{}, func() { require.NoError(t, tx.Set(engine.KeyOf([]byte("other")), make([]byte, 4<<10), engine.Never)) })
	require.ErrorIs(t, tx.Change(engine.AllLocks, engine.Instant{}, func() {
		require.NoError(t, tx.Set(from, make([]byte, 1<<20), engine.Never))
		_, err := tx.Rename(from, to)
		require.NoError(t, err)
	}), engine.ErrFull)
	_, keys, more, err := export.Next(tx, 4<<20)
	require.NoError(t, err)
	assert.False(t, more)
	assert.Equal(t, 1, keys)
}

// usedByLimit returns the counts of the key k.
func (f *fixture) usedByLimit() map[limit.Limit]int64 {
	used := map[limit.Limit]int64{}
	require.NoError(f.t, f.Use("k", func(tx *engine.Tx, k engine.Key) error {
		report, err := tx.Report(k)
		for _, u := range report.Limits {
			if u.Limit.Keep = 0; u.Used > 0 {
				used[u.Limit] = u.Used
			}
		}
		return err
	}))
	return used
}

// fillCollections makes a key of each type but limits, with this many items.
func (f *fixture) fillCollections(items int) {
	key := func(kind string) engine.Key { return engine.KeyOf(fmt.Append(nil, kind, items)) }
	f.run(func(tx *engine.Tx) {
		require.NoError(f.t, tx.Set(key("string"), []byte(strings.Repeat("0123456789abcdef", items)), tx.UnixMilli()+5000))
		for i := range items {
			item := fmt.Append(nil, i)
			require.NoError(f.t, tx.Hash(key("hash"), func(h collection.Hash) error { h.Set(item, item); return nil }))
			require.NoError(f.t, tx.List(key("list"), func(l collection.List) error { l.Push(collection.Left, item); return nil }))
			require.NoError(f.t, tx.UnorderedSet(key("set"), func(s collection.Set) error { s.Add(item); return nil }))
			require.NoError(f.t, tx.SortedSet(key("zset"), func(z collection.SortedSet) error {
				if _, has := z.Score(item); !has {
					z.Add(collection.Entry{Score: float64(i % 7), Member: item})
				}
				return nil
			}))
		}
	})
}

func TestAnExportHidesNoChangeFromTheFeed(t *testing.T) {
	f := newFixture(t)
	feed := f.Lead()
	f.fillCollections(200)
	follower := f.follower(nextChanges(feed))
	f.fillCollections(200) // the list doubles
	twin := newFixture(t)
	twin.mustImport(f.export())
	follower.apply(nextChanges(feed))
	assert.Equal(t, f.dump(), follower.dump())
	assert.Equal(t, f.dump(), twin.dump())
}

func TestKeysOfFormat1AreExported(t *testing.T) {
	f, _ := openFormat1(t)
	f.Lead()
	twin := newFixtureAt(t, f.clock.Wall(), time.Hour)
	assert.Equal(t, int64(f.stats().Keys()), twin.mustImport(f.export()).Added)
	for _, key := range []string{"sliding", "fixed", "counter", "bucket", "calendars", "calendars with tokens"} {
		require.NotEmpty(t, f.used(key), key)
		assert.Equal(t, f.settle(key, "t9", 0), twin.settle(key, "t9", 0), key)
		assert.Equal(t, f.used(key), twin.used(key), key)
	}
}

func TestOneLargeKeyCannotBeImportedPastTheCap(t *testing.T) {
	f := newFixture(t)
	f.run(func(tx *engine.Tx) {
		require.NoError(t, tx.Set(engine.KeyOf([]byte("k")), make([]byte, 2<<20), engine.Never))
	})
	small := engine.New(engine.Options{Clock: f.clock, Memory: engine.NewMemory(1 << 20)})
	defer small.Close()
	_, err := small.NewTx().Import(f.export(), anyKey)
	assert.ErrorIs(t, err, engine.ErrFull)
	assert.Zero(t, small.NewTx().Stats().Keys())
}

// sampleExports returns exports of one key each, which between them have every part that a key can.
func sampleExports(tb testing.TB) (samples [][]byte) {
	tb.Helper()
	f, rng := newFixture(tb), rand.New(rand.NewPCG(1, 1))
	for _, calls := range []int{2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100, 150} {
		for range calls {
			f.call("k", randomLimitCall(rng))
			f.advanceMs(rng.Int64N(9))
		}
		samples = append(samples, f.export())
		f.Clear()
	}
	for i := range 300 {
		f.ask("k", limit.Request{Limit: per(kinds["sliding"], 5000, 3*time.Second), Cost: int64(2 + i%3)})
		f.advanceMs(1)
	}
	samples = append(samples, f.export())
	f.Clear()
	f.fillCollections(3)
	f.fillCollections(130)
	shares, next := make([][]byte, f.stats().Keys()), 0
	require.NoError(tb, engine.ShareExport(f.export(), shares, func([]byte) int { next++; return next - 1 }))
	return append(samples, shares...)
}

// importAndUse imports any bytes. Whatever is accepted must survive use, a merge and another export.
func importAndUse(f *fixture, chunks []byte) (accepted bool) {
	defer f.Clear()
	counts, _ := f.NewTx().Import(chunks, anyKey)
	if counts.Added == 0 {
		return false
	}
	f.dump()
	rng := rand.New(rand.NewPCG(uint64(len(chunks)), 0))
	for i := range 60 {
		f.call("k", func(tx *engine.Tx, k engine.Key) (any, error) {
			return tx.Finish(k, fmt.Sprint("t", i), []limit.Cost{{}, {Unit: "tokens"}})
		})
		if i%3 == 0 {
			f.call("k", randomLimitCall(rng))
		}
	}
	_, _ = f.NewTx().Import(chunks, anyKey) // a merge, which may stop where the first import did
	f.mustImport(f.export())
	return true
}

func TestChangedRecordsAreRefusedOrHarmless(t *testing.T) {
	samples, rng := sampleExports(t), rand.New(rand.NewPCG(2, 2))
	f, accepted := newFixture(t), 0
	const tries = 3000
	for range tries {
		changed := slices.Clone(pick(rng, samples...))
		for range 1 + rng.IntN(2) {
			at := &changed[rng.IntN(len(changed))]
			*at = pick(rng, *at+1, *at-1, *at^1<<rng.IntN(8), byte(rng.Uint32()))
		}
		if importAndUse(f, changed) {
			accepted++
		}
	}
	assert.InDelta(t, tries/2, accepted, 0.4*tries, "both outcomes should be common")
}

func FuzzImport(f *testing.F) {
	for _, sample := range sampleExports(f) {
		f.Add(sample)
	}
	to := newFixture(f)
	f.Fuzz(func(t *testing.T, chunks []byte) { importAndUse(&fixture{to.Engine, t, to.clock}, chunks) })
}
