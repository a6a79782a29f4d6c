package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// waits returns how long each of some shards waits for a round, while callers arrive at an even pace.
func waits(r *rounds, shards, callers int, pace time.Duration) (waited []time.Duration) {
	start, since, done := time.Now(), r.started.Load(), make(chan time.Duration, shards)
	for range shards {
		go func() {
			r.await(since)
			done <- time.Since(start)
		}()
	}
	for range callers {
		time.Sleep(pace)
		r.arrive()
	}
	for range shards {
		waited = append(waited, <-done)
	}
	return waited
}

// afterARoundOf returns rounds whose last answered some callers.
func afterARoundOf(callers int, took time.Duration) *rounds {
	r := new(rounds)
	for range callers {
		r.arrive()
	}
	r.await(0)
	r.committed(took)
	for range callers {
		r.leave()
	}
	return r
}

func TestRounds(t *testing.T) {
	const pace = 10 * time.Microsecond
	for name, c := range map[string]struct {
		answered, back int
		commit, wait   time.Duration
	}{
		"a few callers never wait":               {answered: manyCallers - 1, back: 1},
		"shards start when the callers are back": {answered: 50, back: 50, wait: 50 * pace},
		"one that has left costs a moment":       {answered: 50, back: 49, wait: minRoundWait},
		"or as long as a commit":                 {answered: 50, back: 49, commit: 2 * minRoundWait, wait: 2 * minRoundWait},
		"but not as long as a slow one":          {answered: 50, back: 49, commit: time.Second, wait: maxRoundWait},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				assert.Equal(t, []time.Duration{c.wait, c.wait, c.wait}, waits(afterARoundOf(c.answered, c.commit), 3, c.back, pace))
			})
		})
	}
}

func TestCallersThatWaitForAStuckShardDelayOthersOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(rounds)
		for range 100 {
			r.arrive()
		}
		r.await(0)
		assert.Equal(t, []time.Duration{minRoundWait}, waits(r, 1, 1, 0))
	})
}

func TestAShardThatIsLateForItsRoundDoesNotWaitForTheNext(t *testing.T) {
	r := afterARoundOf(50, 0)
	since := r.started.Load()
	for range 50 {
		r.arrive()
	}
	assert.Nil(t, r.join(since), "the first shard starts the round")
	assert.Nil(t, r.join(since))
	assert.NotNil(t, r.join(since+1), "newer work waits")
}
