package history

import (
	"cmp"
	"slices"

	"github.com/anishathalye/porcupine"

	"rlserver/internal/resptest"
)

// limit is that of every key in a History.
const limit = 30

type call struct {
	key  int64
	peek bool
}

// An outcome is what a call was told. An uncertain call is always a spend, and never
// returns, so it may be placed after all others, which is as if it had not run.
type outcome struct {
	uncertain, allowed bool
	remaining          int
	turn               int // of an uncertain call: how many such were sent to its key before
}

// checkCounters looks for an order of the calls that explains their outcomes.
// It returns porcupine.Unknown if the search takes too long.
func checkCounters(operations []porcupine.Operation) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(counters, operations, resptest.Patience)
}

// A counter is the model of a key.
type counter struct{ used, turn int }

// counters takes a key's uncertain calls only in the order that they were sent. They are
// all alike, so any other order that explains a history can be rearranged into that one.
// Trying every order would double the search with each of them.
var counters = porcupine.Model{
	Partition: splitByKey,
	Init:      func() any { return counter{} },
	Step: func(state, input, output any) (bool, any) {
		c, got := state.(counter), output.(outcome)
		want := c.apply(input.(call))
		if got.uncertain {
			return got.turn == c.turn, counter{c.used, c.turn + 1}
		}
		return got == want, c
	},
}

func (c *counter) apply(call call) outcome {
	allowed := c.used < limit
	if allowed && !call.peek {
		c.used++
	}
	return outcome{allowed: allowed, remaining: limit - c.used}
}

// splitByKey returns the operations of each key, with the uncertain ones given their turns.
func splitByKey(operations []porcupine.Operation) (byKey [][]porcupine.Operation) {
	turns := make(map[int]int)
	bySending := func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) }
	for _, op := range slices.SortedFunc(slices.Values(operations), bySending) {
		key := int(op.Input.(call).key)
		if op.Output.(outcome).uncertain {
			op.Output = outcome{uncertain: true, turn: turns[key]}
			turns[key]++
		}
		byKey = append(byKey, make([][]porcupine.Operation, max(0, key+1-len(byKey)))...)
		byKey[key] = append(byKey[key], op)
	}
	return byKey
}
