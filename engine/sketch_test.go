package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine/internal/store"
)

// countInOneRow adds keys, numbered from 1 to 255, which all fall in one row of a sketch.
func countInOneRow(keys []int) map[string]int64 {
	var s sketch
	for _, key := range keys {
		s.add(Key{name: fmt.Append(nil, key), hash: store.Hash(key)}, 0)
	}
	counts := make(map[string]int64)
	for _, found := range s.appendTo(nil, 0) {
		counts[found.Key] = found.Count
	}
	return counts
}

func TestTwoKeysThatTakeTurnsBothGetAPlaceInAFullRow(t *testing.T) {
	keys := []int{1, 2, 3, 4}
	for range 100 {
		keys = append(keys, 5, 6)
	}
	counts := countInOneRow(keys)
	assert.InDelta(t, 100, counts["5"], 1)
	assert.InDelta(t, 100, counts["6"], 1)
}

func TestACountIsNeverHighAndLowByAtMostAFifthOfItsRow(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		// Some keys that come once, and then a few that come again and again.
		keys := rng.Perm(100)[:rng.IntN(20)]
		again := rng.Perm(100)[:1+rng.IntN(8)]
		for range rng.IntN(50) {
			keys = append(keys, again...)
		}
		exact := make(map[string]int64)
		for i := range keys {
			keys[i]++
			exact[fmt.Sprint(keys[i])]++
		}
		counts := countInOneRow(keys)
		for key, want := range exact {
			require.LessOrEqual(t, counts[key], want, "%s in %v", key, keys)
			require.LessOrEqual(t, want-counts[key], int64(len(keys)/(sketchWays+1)), "%s in %v", key, keys)
		}
	}
}
