package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// One engine also gets calls that are reserved and taken back. Its twin never hears of them.
func TestAChargeThatIsTakenBackLeavesNoTrace(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, f *fixture, rng *rand.Rand) {
		twin, tx := newFixture(t), f.NewTx()
		limits := append(pacingLimits(rng, 2), per(kinds["fixed"], 20, time.Second), per(kinds["counter"], 20, time.Second))
		limits[2].Unit = "tokens"
		limits = append(limits, limit.Limit{Algorithm: limit.Lease, Max: 9, Window: time.Second})
		for step := range 200 {
			ms := pick(rng, 0, 0, 1, rng.Int64N(900))
			f.advanceMs(ms)
			twin.advanceMs(ms)
			call := limit.Request{Cost: 1 + rng.Int64N(3), ID: pick(rng, "", fmt.Sprint(step), fmt.Sprint(step-1)), Delay: pick(rng, 0, 2*time.Second)}
			parts := partsOn(limits, call)
			if call.ID == "" {
				parts = parts[:len(parts)-1]
			}
			if rng.IntN(2) == 0 {
				want, err := twin.DecideAll(slices.Clone(parts))
				require.NoError(t, err)
				got, err := f.DecideAll(parts)
				require.NoError(t, err)
				require.Equal(t, want, got, "step %d", step)
				continue
			}
			receipts := make([]limit.Receipt, len(parts))
			tx.Run(engine.AllLocks, f.Now(), func() {
				require.NoError(t, tx.Reserve(parts, receipts, new(limit.Decision)))
				for i := range parts {
					require.NoError(t, tx.TakeBack(parts[i].Key, &parts[i].Limit, receipts[i]))
				}
			})
			require.ElementsMatch(t, twin.report().Limits, f.report().Limits, "step %d", step)
			require.Equal(t, twin.report().Leases, f.report().Leases, "step %d", step)
		}
	})
}
