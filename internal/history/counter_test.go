package history

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func uncertainSpend(sent int64) porcupine.Operation {
	return porcupine.Operation{Input: call{}, Output: outcome{uncertain: true}, Call: sent, Return: math.MaxInt64}
}

func TestManyUncertainSpendsGetAVerdict(t *testing.T) {
	// Forty are uncertain, and then one spend after another is allowed.
	spendsThatLeave := func(remaining ...int) (ops []porcupine.Operation) {
		for sent := range int64(40) {
			ops = append(ops, uncertainSpend(sent))
		}
		for _, n := range remaining {
			at := int64(2 * len(ops))
			ops = append(ops, porcupine.Operation{Input: call{}, Output: outcome{allowed: true, remaining: n}, Call: at, Return: at + 1})
		}
		return ops
	}
	assert.Equal(t, porcupine.Ok, checkCounters(spendsThatLeave(limit-1, limit-2)), "none ran")
	assert.Equal(t, porcupine.Ok, checkCounters(spendsThatLeave(20, 5)), "some ran, and more later")
	assert.Equal(t, porcupine.Illegal, checkCounters(spendsThatLeave(5, 5)), "a lost charge")
}

func TestTakingUncertainSpendsInTurnChangesNoVerdict(t *testing.T) {
	inAnyOrder := porcupine.Model{
		Init: counters.Init,
		Step: func(state, input, output any) (bool, any) {
			c, got := state.(counter), output.(outcome)
			want := c.apply(input.(call))
			return got.uncertain || got == want, c
		},
	}
	rng := rand.New(rand.NewPCG(1, 2))
	verdicts := make(map[bool]int)
	for range 500 {
		ops := doubtfulHistory(rng)
		want := porcupine.CheckOperations(inAnyOrder, ops)
		require.Equal(t, want, checkCounters(ops) == porcupine.Ok, "%+v", ops)
		verdicts[want]++
	}
	assert.Greater(t, min(verdicts[true], verdicts[false]), 100, "both verdicts are tried")
}

// doubtfulHistory returns overlapping calls that spend one key, shuffled. Some are
// uncertain, and now and then the key loses or gains a charge.
func doubtfulHistory(rng *rand.Rand) (ops []porcupine.Operation) {
	var key counter
	for at := range int64(limit + 15) {
		sent, c := at-rng.Int64N(4), call{peek: rng.IntN(5) == 0}
		if rng.IntN(20) == 0 {
			key.used = min(limit, max(0, key.used+rng.IntN(3)-1))
		}
		if rng.IntN(10) > 0 {
			ops = append(ops, porcupine.Operation{Input: c, Output: key.apply(c), Call: sent, Return: at + rng.Int64N(2)})
			continue
		}
		if ops = append(ops, uncertainSpend(sent)); rng.IntN(2) == 0 {
			key.apply(call{})
		}
	}
	rng.Shuffle(len(ops), func(i, j int) { ops[i], ops[j] = ops[j], ops[i] })
	return ops
}
