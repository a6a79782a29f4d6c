package engine_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

func (f *fixture) waitForKeys(n int) {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return f.stats().Databases[0].Keys == n }, time.Minute, 10*time.Millisecond)
}

func TestIdleKeysAreFreedAndLiveOnesKept(t *testing.T) {
	f := newFixture(t)
	const keys = 200_000
	short, long := per(kinds["sliding"], 1, time.Second), per(kinds["fixed"], 1, time.Hour)
	for i := range keys {
		lim := short
		if i%100 == 0 {
			lim = long
		}
		f.charge(fmt.Sprint("key:", i), lim)
	}
	full := f.Memory().OffHeap()

	f.clock.Advance(time.Second)
	f.waitForKeys(keys / 100)
	require.Eventually(t, func() bool { return f.Memory().OffHeap() < full/2 }, time.Minute, 10*time.Millisecond, "a few live keys do not pin the pages of the rest")
	for i := 0; i < keys; i += 100 {
		require.False(t, f.charge(fmt.Sprint("key:", i), long).Allowed)
	}

	f.clock.Advance(time.Hour)
	require.Eventually(t, func() bool { return f.Memory().OffHeap() == 0 }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, int64(keys), f.stats().Expired)
	assert.Zero(t, f.stats().Bytes)
}

// A hurriedClock moves on with every reading, so no two in one call agree.
type hurriedClock struct{ *enginetest.Clock }

func (c hurriedClock) Elapsed() time.Duration {
	c.Advance(time.Millisecond)
	return c.Clock.Elapsed()
}

func TestExpiryNeverLandsInsideADecision(t *testing.T) {
	e := engine.New(engine.Options{Clock: hurriedClock{new(enginetest.Clock)}})
	defer e.Close()
	tx, key := e.NewTx(), engine.KeyOf([]byte("probe"))
	for i := range 200 {
		r := limit.Request{Limit: per(kinds["fixed"], 1, time.Duration(1+i%5)*time.Millisecond), Cost: 1}
		tx.Run(key.Lock(), e.Now(), func() {
			var first, second limit.Decision
			tx.Delete(key)
			require.NoError(t, tx.Decide(key, &r, &first))
			for range 10 { // the window ends here, by the clock
				e.Now()
			}
			require.NoError(t, tx.Decide(key, &r, &second))
			require.True(t, first.Allowed)
			require.Equal(t, limit.Decision{Limit: 1, RetryAfterMs: r.Window.Milliseconds(), ResetAtMs: first.ResetAtMs}, second)
		})
	}
}

func TestAnIdleEngineStillFreesKeysPromptly(t *testing.T) {
	for _, window := range []time.Duration{50 * time.Millisecond, 550 * time.Millisecond, 3250 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			idleFor := func(d time.Duration) {
				const step = 10 * time.Millisecond
				for range d / step {
					f.clock.Advance(step)
					time.Sleep(step)
				}
			}
			idleFor(2250 * time.Millisecond)
			f.charge("key", per(kinds["fixed"], 1, window))
			idleFor(window + 110*time.Millisecond)
			assert.Zero(t, f.stats().Databases[0].Keys, window)
		})
	}
}
