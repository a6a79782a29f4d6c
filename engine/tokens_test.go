package engine_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool takes two to empty
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

var monthly = limit.Limit{Algorithm: limit.Fixed, Max: limit.MaxAmount, Calendar: limit.Calendar{Period: limit.Month}}

func (f *fixture) reserve(key, token string, lim limit.Limit, cost int64) error {
	_, err := f.Ask(key, limit.Request{Limit: lim, Cost: cost, ID: token})
	return err
}

// The sizes include the logs of sliding limits and buckets, in which a cost that is
// settled upward has a second entry.
func TestATokenTakesAtMost48BytesOnOneLimit(t *testing.T) {
	hourly := func(name string) limit.Limit { return per(kinds[name], limit.MaxAmount, time.Hour) }
	slowBucket := per(kinds["bucket"], 1, time.Hour)
	slowBucket.Burst = limit.MaxAmount
	require.NoError(t, newFixture(t).reserve("key", "token", monthly, 1)) // loads what is loaded once, such as time zones
	for name, c := range map[string]struct {
		limits       []limit.Limit
		most, raised int
	}{
		"sliding":          {[]limit.Limit{hourly("sliding")}, 48, 48},
		"fixed":            {[]limit.Limit{monthly}, 48, 48},
		"counter":          {[]limit.Limit{hourly("counter")}, 48, 48},
		"bucket":           {[]limit.Limit{slowBucket}, 48, 48},
		"fixed and bucket": {[]limit.Limit{monthly, slowBucket}, 48, 56},
		"three limits":     {[]limit.Limit{per(kinds["bucket"], 1e9, time.Minute), hourly("counter"), monthly}, 48, 56},
		"all four":         {[]limit.Limit{hourly("sliding"), monthly, hourly("counter"), slowBucket}, 56, 80},
	} {
		for _, trueCost := range []int64{2100, 12_000} {
			tokens := 9000 + 1500*len(name)%7000 // so that tables and logs are at various stages of growth
			f, padding := newFixture(t), strings.Repeat("x", 400)
			before := heapBytes()
			measure := func(when string, most int) {
				accounted, heap := f.stats().Bytes/tokens, (heapBytes()-before)/tokens
				t.Logf("%s, %s: %d bytes accounted, %d on the heap", name, when, accounted, heap)
				assert.LessOrEqual(t, max(accounted, heap), most, "%s, %s", name, when)
				assert.InDelta(t, heap, accounted, 3, "%s, %s", name, when)
			}
			for i := range tokens {
				f.advanceMs(1)
				require.NoError(t, f.Use("hot", func(tx *engine.Tx, k engine.Key) error {
					return tx.DecideUnder(k, c.limits, &limit.Request{Cost: 8000, ID: padding + strconv.Itoa(i)}, new(limit.Decision))
				}))
			}
			measure("reserved", c.most)
			for i := range tokens {
				f.advanceMs(1)
				require.True(t, f.settle("hot", padding+strconv.Itoa(i), trueCost))
			}
			if trueCost < 8000 {
				measure("lowered", c.most)
			} else {
				measure("raised", c.raised)
			}
		}
	}
}

func TestAKeyWithAFewTokensStaysInItsRecord(t *testing.T) {
	for name, kind := range kinds {
		var set limit.Set
		now := newFixture(t).nowMs()
		for i := range 20 {
			_, err := set.Decide(&limit.Request{Limit: per(kind, 20, time.Minute), Cost: 1, ID: fmt.Sprint(i)}, now, new(limit.Decision))
			require.NoError(t, err)
			require.True(t, set.Short(), name)
			require.LessOrEqual(t, len(set.Encode(nil, set.End())), 44+22*(i+1), name)
		}
	}
}

func TestSettledTokensGoBeforeAnyCallIsRefusedMemory(t *testing.T) {
	const calls = testCap / 10
	f := newCappedFixture(t)
	require.NoError(t, f.reserve("usd", "slow", monthly, 100))
	for i := range calls {
		token := strconv.Itoa(i)
		if err := f.reserve("usd", token, monthly, 100); err != nil || !f.settle("usd", token, 70) {
			require.Fail(t, "the call or its settlement was lost", "call %d: %v", i, err)
		}
	}
	assert.Greater(t, f.stats().Bytes, testCap*3/4, "tokens are kept while there is room")
	assert.Greater(t, f.flood("other:", monthly), newCappedFixture(t).flood("other:", monthly)*95/100)
	assert.True(t, f.settle("usd", "slow", 0), "a token that is still needed stays")
	assert.Equal(t, []int64{70 * calls}, f.used("usd"), "their charges go on counting")
}

func TestTokensThatNoLongerCountGoBeforeAnyCallIsRefusedMemory(t *testing.T) {
	for _, keys := range []int{1, 1000, testCap} {
		f, lim := newCappedFixture(t), per(kinds["sliding"], limit.MaxAmount, time.Minute)
		fill := func(prefix string) (made int) {
			for f.reserve(prefix+strconv.Itoa(made%keys), strconv.Itoa(made), lim, 1) == nil {
				made++
			}
			return made
		}
		first := fill("a")
		assert.True(t, f.settle("a0", "0", 1), "a token that counts is never dropped")
		f.clock.Advance(time.Minute)
		assert.InEpsilon(t, first, fill("b"), 0.1, "%d keys", keys)
	}
}

func TestATokenThatAwaitsItsWholeCostOutlastsAFullMemory(t *testing.T) {
	f := newCappedFixture(t)
	require.NoError(t, f.reserve("usd", "earlier", monthly, 1))
	require.NoError(t, f.reserve("usd", "stream", monthly, 0))
	f.flood("other:", monthly)
	assert.True(t, f.settle("usd", "stream", 900))
	assert.Equal(t, []int64{901}, f.used("usd"))
}

func TestAnIdleKeyIsFreedOfItsTokens(t *testing.T) {
	f, plain := newFixture(t), newFixture(t)
	feed, follower := f.Lead(), f.follower()
	for key, tokens := range map[string]int{"many": 5000, "few": 5} {
		plain.ask(key, limit.Request{Limit: monthly, Cost: int64(tokens)})
		for i := range tokens {
			require.NoError(t, f.reserve(key, strconv.Itoa(i), monthly, 1))
			f.settle(key, strconv.Itoa(i), 1)
		}
	}
	follower.apply(nextChanges(feed))
	f.clock.Advance(limit.TokenGrace)
	most := 2 * plain.stats().Bytes // a record may keep a cell that is a little too large
	require.Eventually(t, func() bool {
		f.clock.Advance(time.Second)
		return f.stats().Bytes <= most
	}, 20*time.Second, 10*time.Millisecond)
	follower.apply(nextChanges(feed))
	assert.LessOrEqual(t, follower.stats().Bytes, most)
	assert.Equal(t, []int64{5000}, f.used("many"))
}

func TestACostThatIsRaisedWithoutEndKeepsItsTokenSmall(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.reserve("key", "stream", per(kinds["counter"], 5000, time.Hour), 1))
	for cost := range int64(1000) {
		f.advanceMs(1)
		require.True(t, f.settle("key", "stream", cost+1))
	}
	assert.Less(t, f.stats().Bytes, 300)
	f.settle("key", "stream", 990)
	assert.Equal(t, []int64{990}, f.used("key"))
}

func TestTheTokensOfAKeyNameABoundedNumberOfLimits(t *testing.T) {
	f := newFixture(t)
	var err error
	limits := 0
	for ; err == nil && limits < 100; limits++ {
		f.advanceMs(1000)
		err = f.reserve("key", "token", per(kinds["fixed"], 1, time.Duration(limits+1)*time.Millisecond), 1)
	}
	require.ErrorContains(t, err, "already charged to 64 limits")
	require.True(t, f.settle("key", "token", 3))
	assert.Len(t, f.used("key"), 64, "a late cost reaches them all")
}

func BenchmarkDecideWithID(b *testing.B) {
	for name, keys := range map[string]int{"one key": 1, "a few on each key": 100_000} {
		b.Run(name, func(b *testing.B) {
			f, lim := newFixture(b), per(kinds["sliding"], limit.MaxAmount, time.Minute)
			names := make([]string, 500_000)
			for i := range names {
				names[i] = fmt.Sprintf("%036d", i)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%len(names) == 0 {
					f.Clear()
				}
				if err := f.reserve(names[i%keys], names[i%len(names)], lim, 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
