package engine_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

// Charges have tokens, and are settled at random, to show that none is given back twice.
func TestARefundGivesBackItsAmountOrAllThatCounts(t *testing.T) {
	for _, algorithm := range []limit.Algorithm{limit.Fixed, limit.Sliding, limit.Counter, limit.Bucket} {
		t.Run(algorithm.String(), func(t *testing.T) {
			var clock enginetest.Clock
			e := engine.New(engine.Options{Clock: &clock})
			defer e.Close()
			random, l := rand.New(rand.NewPCG(1, 2)), limit.Limit{Algorithm: algorithm, Max: 2000, Window: 2 * time.Second}
			for step := range 6000 {
				clock.Advance(time.Duration(random.IntN(3)) * time.Millisecond)
				require.NoError(t, e.Use("k", func(tx *engine.Tx, k engine.Key) (err error) {
					before, _ := tx.Used(k, &l)
					amount := 1 + random.Int64N(5)
					switch n := random.IntN(200); {
					case n < 170:
						return tx.Charge(k, &limit.Request{Limit: l, Cost: amount, ID: fmt.Sprint(step), Force: true}, new(limit.Decision))
					case n < 180:
						_, err = tx.Settle(k, limit.Settlement{Token: fmt.Sprint(step - int(amount))})
						return err
					case n == 180:
						amount *= 100
					}
					err = tx.Refund(k, &l, amount)
					after, _ := tx.Used(k, &l)
					require.GreaterOrEqual(t, after, max(0, before-amount), "step %d", step)
					if algorithm != limit.Counter { // whose last window counts only in part
						require.Equal(t, max(0, before-amount), after, "step %d", step)
					} else if before > 0 {
						require.LessOrEqual(t, after, before, "step %d", step)
					}
					return err
				}))
			}
		})
	}
}
