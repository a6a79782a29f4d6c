package engine

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/engine/limit"
)

func TestACounterLosesNothingBetweenCores(t *testing.T) {
	const callers, each = 4, 50_000
	e := New(Options{})
	defer e.Close()
	var c Counter
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			tx := e.NewTx()
			for i := range 4 * each {
				tx.Count(&c, &limit.Decision{Allowed: i%4 > 0, WouldRefuse: i%4 == 1})
			}
		})
	}
	running.Wait()
	assert.Equal(t, Outcomes{Admitted: 2 * callers * each, Refused: callers * each, WouldRefuse: callers * each}, c.Outcomes())
}

func TestACounterWithOneCallerGrowsOnlyRatherThanOverflow(t *testing.T) {
	e := New(Options{})
	defer e.Close()
	var c Counter
	tx, allowed := e.NewTx(), &limit.Decision{Allowed: true}
	c.shared[admitted].Store(math.MaxInt32 - 1000)
	for range 999 {
		tx.Count(&c, allowed)
	}
	assert.Nil(t, c.cells.Load())

	assert.NoError(t, tx.Attempt(0, func() (keep bool) {
		tx.Count(&c, allowed)
		tx.Count(&c, allowed)
		assert.Equal(t, Outcomes{Admitted: math.MaxInt32 + 1}, c.Outcomes())
		return false
	}))
	assert.Equal(t, Outcomes{Admitted: math.MaxInt32 - 1}, c.Outcomes())
}

// BenchmarkCounter has every core count under one rule.
func BenchmarkCounter(b *testing.B) {
	e := New(Options{})
	defer e.Close()
	c := new(Counter)
	b.RunParallel(func(pb *testing.PB) {
		for tx, allowed := e.NewTx(), (&limit.Decision{Allowed: true}); pb.Next(); {
			tx.Count(c, allowed)
		}
	})
}
