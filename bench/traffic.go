//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

// realTraffic shows whether the speed of one repeated command holds for what applications send.
var realTraffic = comparisonTable{title: "Real traffic, beside one repeated command", sharesRounds: true, rows: []comparison{
	at(16, 0.9, ours(mixedCalls()), ours(rlSliding)),
	at(16, 0.9, ours(withCost), ours(rlSliding)),
	at(16, 0.9, subject{withOneRule, rlCheck}, ours(rlSliding)),
	at(16, 0.7, ours(withToken), ours(rlSliding)),
}}

var (
	withCost  = workload{name: "RL.SLIDING with COST", request: plain("RL.SLIDING " + load.Key + " 700 60s COST 7"), limits: []int64{700}, cost: 7}
	withToken = workload{name: "RL.SLIDING with a new ID", request: windowed("RL.SLIDING %s %d %ds ID " + load.Unique), read: readDecision}

	withOneRule = withRules("one rule", fmt.Appendf(nil, "[rules]\n\"key:*\" = \"sliding %d %v\"\n", quota, hotWindow.Seconds()))
)

// mixedCalls gives each key one of eight limits. Keys are drawn at random, so a
// server cannot tell one command's form from the one before it.
func mixedCalls() workload {
	kinds := []struct {
		algorithm, keyPrefix string
		limit                int64
		window               string
	}{
		{"SLIDING", "", 100, "60s"},
		{"SLIDING", "login:", 250, "15m"},
		{"FIXED", "u:", 1000, "1h"},
		{"FIXED", "org:acme:export:", 50_000, "1d"},
		{"COUNTER", "api:ip:", 600, "1m"},
		{"COUNTER", "session:" + strings.Repeat("f", 32) + ":", 5000, "10m"},
		{"BUCKET", "sms:", 200, "7d"}, // these two refill less than one token in a round
		{"BUCKET", "tenant:eu-west:", 3000, "30d"},
	}
	w := workload{name: "mixed algorithms, limits and key lengths", cost: 1, decays: true}
	var commands []string
	for _, k := range kinds {
		commands = append(commands, fmt.Sprintf("RL.%s %s%s %d %s", k.algorithm, k.keyPrefix, load.Key, k.limit, k.window))
		w.limits = append(w.limits, k.limit)
	}
	w.request = func(context.Context, *proc.Process, time.Duration) (*load.Request, error) {
		return load.NewRequestByKey(commands...), nil
	}
	return w
}
