package engine_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// runOnKeys calls act with each of many keys in turn, a millisecond on after each round.
func runOnKeys(b *testing.B, f *fixture, act func(*engine.Tx, engine.Key) error) {
	b.Helper()
	keys, tx := make([]engine.Key, 1024), f.NewTx()
	for i := range keys {
		keys[i] = engine.KeyOf(fmt.Append(nil, "key:", i))
	}
	b.ReportAllocs()
	for i, at := 0, f.Now(); b.Loop(); i++ {
		k := keys[i%len(keys)]
		if i%len(keys) == 0 {
			f.advanceMs(1)
			at = f.Now()
		}
		tx.Run(k.Lock(), at, func() {
			if err := act(tx, k); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func BenchmarkPlainDecision(b *testing.B) {
	for _, name := range []string{"sliding", "fixed", "bucket"} {
		b.Run(name, func(b *testing.B) {
			r := limit.Request{Limit: per(kinds[name], 1000, 20*time.Millisecond), Cost: 1}
			if name == "bucket" {
				r.Max, r.Burst = 19, limit.MaxAmount
			}
			var d limit.Decision
			runOnKeys(b, newFixture(b), func(tx *engine.Tx, k engine.Key) error { return tx.Decide(k, &r, &d) })
		})
	}
}

func BenchmarkDecisionOnAnAssignedKey(b *testing.B) {
	r := limit.Request{Limit: per(kinds["sliding"], 1000, 20*time.Millisecond), Cost: 1}
	var a limit.Assignment
	var d limit.Decision
	runOnKeys(b, newFixture(b), func(tx *engine.Tx, k engine.Key) error {
		if err := tx.Assignment(k, &a); err != nil || len(a.Plan) == 0 {
			return tx.Assign(k, "pro", limit.Forever)
		}
		return tx.Decide(k, &r, &d)
	})
}

// This is one key of an LLM gateway: requests, tokens, money and concurrency.
func BenchmarkCheckAndFinish(b *testing.B) {
	month := limit.Limit{Algorithm: limit.Fixed, Max: limit.MaxAmount, Calendar: limit.Calendar{Period: limit.Month}, Unit: "microusd"}
	tokens := per(kinds["sliding"], limit.MaxAmount, time.Minute)
	tokens.Unit = "tokens"
	parts := []engine.Part{
		{Request: limit.Request{Limit: per(kinds["bucket"], 1e6, time.Second), Cost: 1}},
		{Request: limit.Request{Limit: tokens, Cost: 8000}},
		{Request: limit.Request{Limit: month, Deferred: true}},
		{Request: limit.Request{Limit: limit.Limit{Algorithm: limit.Lease, Max: 5, Window: time.Minute}, Cost: 1}},
	}
	costs := []limit.Cost{{Unit: "tokens", Amount: 2100}, {Unit: "microusd", Amount: 6300}}
	var d limit.Decision
	var n int64
	runOnKeys(b, newFixture(b), func(tx *engine.Tx, k engine.Key) error {
		n++
		id := strconv.FormatInt(n, 10)
		for i := range parts {
			parts[i].Key, parts[i].ID = k, id
		}
		if err := tx.DecideAll(parts, &d); err != nil {
			return err
		}
		_, err := tx.Finish(k, id, costs)
		return err
	})
}
