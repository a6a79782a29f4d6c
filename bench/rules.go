//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

var largeRuleFiles = comparisonTable{title: "Many rules and plans, beside the direct command", sharesRounds: true, rows: []comparison{
	at(16, 0.8, subject{withMixedRules, checkByRule}, ours(directOnMixedKeys)),
	at(16, 0.8, subject{withMixedRules, checkByPlan}, ours(directOnMixedKeys)),
}}

const assignedKeys = 1_000_000

// Neighbouring keys have different limits, and a key's plan differs from its rule,
// so the ledger notices a key that gets the wrong ones.
var (
	ruleLimits = []int64{100, 110, 120, 130, 140, 150, 160}
	planLimits = []int64{200, 210, 220}
)

var withMixedRules = singleProcess("100,000 mixed rules", func(b *bench) proc.Program {
	rules := []byte("[plans]\n")
	for i, limit := range planLimits {
		rules = fmt.Appendf(rules, "p%d = 'sliding %d %v'\n", i, limit, hotWindow.Seconds())
	}
	rules = append(rules, "[rules]\n"...)
	for k := range hotKeys {
		_, pattern := mixedKey(k)
		rules = fmt.Appendf(rules, "'%s' = 'sliding %d %v'\n", pattern, ruleLimits[k%len(ruleLimits)], hotWindow.Seconds())
	}
	return b.withRuleFile(rules)
})

// mixedKey returns key number k, and a pattern that matches no other.
func mixedKey(k int) (key, pattern string) {
	n := k / 5
	switch k % 5 {
	case 0:
		return fmt.Sprintf("user:%d", n), fmt.Sprintf("user:%d", n)
	case 1:
		return fmt.Sprintf("org:%d:ada", n), fmt.Sprintf("org:%d:*", n)
	case 2:
		return fmt.Sprintf("api:%d:ada:export", n), fmt.Sprintf("api:%d:*:export", n)
	case 3:
		return fmt.Sprintf("ip:10.%d.%d.7", n>>8, n&255), fmt.Sprintf("ip:10.%d.%d.0/24", n>>8, n&255)
	default:
		return fmt.Sprintf("ip:2001:db8:%x:7::/64", n), fmt.Sprintf("ip:2001:db8:%x::/48", n)
	}
}

var (
	directOnMixedKeys = workload{
		name: "RL.SLIDING", limits: ruleLimits, cost: 1,
		request: func(_ context.Context, _ *proc.Process, window time.Duration) (*load.Request, error) {
			return onMixedKeys(func(k int, key string) string {
				return fmt.Sprintf("RL.SLIDING %s %d %ds", key, ruleLimits[k%len(ruleLimits)], window/time.Second)
			}), nil
		},
	}
	checkByRule = workload{
		name: "RL.CHECK", limits: ruleLimits, cost: 1,
		request: func(context.Context, *proc.Process, time.Duration) (*load.Request, error) {
			return checkMixedKeys(), nil
		},
	}
	checkByPlan = workload{
		name: "RL.CHECK, a million assigned keys", limits: planLimits, cost: 1,
		request: func(_ context.Context, p *proc.Process, _ time.Duration) (*load.Request, error) {
			hot := onMixedKeys(func(k int, key string) string { return fmt.Sprintf("RL.ASSIGN %s p%d", key, k%len(planLimits)) })
			idle := load.NewRequest("RL.ASSIGN " + load.Key + " p0")
			return checkMixedKeys(), cmp.Or(sendToEachKey(p, hot, hotKeys), sendToEachKey(p, idle, assignedKeys-hotKeys))
		},
	}
)

func checkMixedKeys() *load.Request {
	return onMixedKeys(func(_ int, key string) string { return "RL.CHECK " + key })
}

func onMixedKeys(command func(k int, key string) string) *load.Request {
	commands := make([]string, hotKeys)
	for k := range commands {
		key, _ := mixedKey(k)
		commands[k] = command(k, key)
	}
	return load.NewRequestByKey(commands...)
}

// sendToEachKey fails at the first reply that is an error.
func sendToEachKey(p *proc.Process, request *load.Request, keys int) error {
	_, err := load.Plan{
		Port: p.Port, Connections: 1, Pipeline: 64, NextKey: load.EachKey(keys),
		Request: request, Check: func(int, []int64) error { return nil },
	}.Run(time.Minute)
	return err
}
