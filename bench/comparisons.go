//go:build linux

package main

import (
	"fmt"
	"strings"
	"time"

	"rlserver/bench/internal/load"
)

var unchangedScripts = comparisonTable{title: "Unchanged scripts and commands", rows: []comparison{
	at(16, 2, ours(slidingLua), theirs(slidingLua)),
	at(16, 2, ours(counterLua), theirs(counterLua)),
	at(16, 2, ours(fixedLua), theirs(fixedLua)),
	at(16, 1.3, ours(incr), theirs(incr)),
	at(16, 1.3, ours(get), theirs(get)),
	at(16, 1.3, ours(setEx), theirs(setEx)),
	at(16, 1.3, ours(multiLog), theirs(multiLog)),
}}

var groupsAndDisks = comparisonTable{title: "Groups and disks", rows: []comparison{
	at(16, 5, ours(rlAll), theirs(allLua)),
	at(16, 2, subject{syncAlways, rlSliding}, subject{redisAlways, slidingLua}),
}}

var featureCosts = comparisonTable{title: "What features cost, beside rlserver without them", rows: []comparison{
	at(16, 0.8, subject{withManyRules, rlCheck}, ours(rlSliding)),
	at(16, 0.85, subject{withDir, rlSliding}, ours(rlSliding)),
	at(16, 0.97, subject{scraped, rlSliding}, ours(rlSliding)).over(shape{"1,000 keys, mostly refused", 0, randomKeys(1000)}),
}}

var otherShapes = comparisonTable{title: "Other shapes of load", rows: []comparison{
	mustWin(rlFixed, increx).over(shape{"one key, refused", 0, randomKeys(1)}),
	mustWin(rlFixed, increx).over(shape{"Zipf keys", 0, func() func() (int, bool) { return load.ZipfKeys(hotKeys) }}),
	mustWin(rlFixed, increx).over(shape{"1 connection", 1, nil}),
	mustWin(rlFixed, increx).over(shape{"5,000 connections", 5000, nil}),
	mustWin(rlFixed, increx).onBothCores(),
	alwaysAdmitted("one hot key, admitted", "hot", time.Minute, 1, 1e9).onBothCores(),
	alwaysAdmitted("all new keys", load.Unique, time.Minute, 1, 1e5),
	alwaysAdmitted("200-byte keys", load.Key+strings.Repeat("k", 186), time.Minute, 1, 1e5),
	alwaysAdmitted("1 ms window", load.Key, time.Millisecond, 1, 1e5),
	alwaysAdmitted("30 d window, large costs", load.Key, 30*24*time.Hour, 1e9, 1e14),
}}

func (c comparison) onBothCores() comparison {
	c.ours.setup, c.theirs.setup = rlserverOnBothCores, redisOnBothCores
	return c
}

func randomKeys(n int) func() func() (int, bool) {
	return func() func() (int, bool) { return load.RandomKeys(n) }
}

// alwaysAdmitted compares the exact log with Redis's cheapest way of counting, at a limit that no run reaches.
func alwaysAdmitted(name, key string, window time.Duration, cost, limit int64) comparison {
	return mustWin(
		workload{
			name: "RL.SLIDING", request: plain(fmt.Sprintf("RL.SLIDING %s %d %dms COST %d", key, limit, window.Milliseconds(), cost)),
			check: func(reply []int64) bool { return len(reply) == 5 && reply[0] == 1 && reply[2] <= limit-cost },
		},
		workload{
			name: "INCREX", request: plain(fmt.Sprintf("INCREX %s BYINT %d UBOUND %d PX %d ENX", key, cost, limit, window.Milliseconds())),
			check: func(reply []int64) bool { return len(reply) == 2 && reply[1] == cost },
		},
	).over(shape{name: name})
}
