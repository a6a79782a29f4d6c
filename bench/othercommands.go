//go:build linux

package main

import (
	"slices"

	"rlserver/bench/internal/load"
)

// otherCommands has a row for each kind of command that the other tables leave out.
var otherCommands = comparisonTable{title: "Other commands", rows: []comparison{
	sameOnBoth(workload{name: "INCRBYFLOAT", request: plain("INCRBYFLOAT " + load.Key + " 0.1"), check: arePositive(1)}),
	sameOnBoth(workload{name: "SET, DEL", request: plain("SET "+load.Key+" 1", "DEL "+load.Key), check: equals(1)}),
	sameOnBoth(workload{name: "HINCRBY, HGETALL", request: plain("HINCRBY "+load.Key+" n 1", "HGETALL "+load.Key), check: arePositive(3)}),
	sameOnBoth(workload{name: "LPUSH, LTRIM", request: plain("LPUSH "+load.Key+" "+load.Unique, "LTRIM "+load.Key+" 0 9"), check: arePositive(1)}),
	sameOnBoth(workload{name: "HSET, one large key", request: plain("HSET h " + load.Key + " " + load.Unique), check: isZeroOrOne}),
	sameOnBoth(workload{name: "ZADD, one large key", request: plain("ZADD z 1" + load.Unique + " " + load.Key), check: isZeroOrOne}),
	sameOnBoth(workload{name: "SCAN", request: plain("SCAN 0"), check: func(reply []int64) bool { return len(reply) > 1 }, stored: true}),
	sameOnBoth(workload{name: "TIME", request: plain("TIME"), check: arePositive(2)}),
	sameOnBoth(workload{name: "PUBLISH", request: plain("PUBLISH " + load.Key + " " + load.Unique), check: equals(0)}),
}}

func sameOnBoth(w workload) comparison { return mustWin(w, w) }

func arePositive(n int) func([]int64) bool {
	return func(reply []int64) bool { return len(reply) == n && slices.Min(reply) > 0 }
}

func isZeroOrOne(reply []int64) bool { return len(reply) == 1 && reply[0]&^1 == 0 }
