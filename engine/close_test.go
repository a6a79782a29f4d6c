package engine_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/engine"
	"rlserver/engine/limit"
)

func TestClosingDuringCallsGivesThemAnError(t *testing.T) {
	lim := per(kinds["sliding"], 1000, time.Hour)
	for range 20 {
		e := engine.New(engine.Options{})
		var started, callers sync.WaitGroup
		for caller := range 4 {
			started.Add(1)
			callers.Go(func() {
				tx := e.NewTx()
				var err error
				for i := 0; err == nil; i++ {
					key := fmt.Sprint(caller, ":", i%500)
					tx.Prefetch([]engine.Key{engine.KeyOf([]byte(key))})
					if _, err = e.Decide(key, lim, 1); i == 200 {
						started.Done()
					}
					runtime.Gosched()
				}
				assert.ErrorIs(t, err, engine.ErrClosed)
			})
		}
		started.Wait()
		e.Close()
		callers.Wait()
		assert.Zero(t, e.Memory().OffHeap())
	}
}

func TestEveryCallOnAClosedEngineIsAnError(t *testing.T) {
	f, r := newFixture(t), limit.Request{Limit: per(kinds["fixed"], 1, time.Hour), Cost: 1}
	f.Close()
	errOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"Decide":    errOf(f.Decide("k", r.Limit, 1)),
		"Peek":      errOf(f.Peek("k", r.Limit, 1)),
		"Ask":       errOf(f.Ask("k", r)),
		"DecideAll": errOf(f.DecideAll([]engine.Part{{Key: engine.KeyOf([]byte("k")), Request: r}})),
		"Settle":    errOf(f.Settle("k", limit.Settlement{Token: "a"})),
		"Acquire":   errOf(f.Acquire("k", limit.Claim{Max: 1, TTL: time.Second, Holder: "a", Cost: 1})),
		"Release":   errOf(f.Release("k", "a")),
		"Ban":       f.Ban("k", time.Hour),
		"Reset":     f.Reset("k"),
	} {
		assert.ErrorIs(t, err, engine.ErrClosed, name)
	}
}
