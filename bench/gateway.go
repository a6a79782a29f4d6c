//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

// gateway counts the two commands of a request as one.
var gateway = comparisonTable{title: "An LLM gateway: twelve limits, checked and then settled", rows: []comparison{
	at(16, 5, subject{withRules("", gatewayRules()), rlGateway}, theirs(luaGateway)),
}}

const (
	// Key number k is in team k % teams, and in organisation k % organisations.
	teams, organisations = 1000, 100

	estimatedTokens, trueTokens, price = 8000, 2100, 6300
	// concurrency leaves more room than quota, so it binds only if leases are not released.
	concurrency = quota + 2*connections
)

// payers are the three levels at which a request is charged. A key's requests have
// the least room, so they are the verdict, and the ledger checks them.
var payers = []struct {
	prefix                                 string
	requestsADay, tokensAMinute, budget30d int64
}{
	{"key", quota, 1e6, 1e9},
	{"team", 1e7, 1e9, 1e12},
	{"org", 1e8, 1e10, 1e13},
}

func gatewayRules() []byte {
	rules := []byte("[rules]\n")
	for _, p := range payers {
		rules = fmt.Appendf(rules, "'%s:*' = ['bucket %d 1d', 'bucket %d 1m of tokens', 'fixed %d 30d of microusd', 'lease %d 2m']\n",
			p.prefix, p.requestsADay, p.tokensAMinute, p.budget30d, concurrency)
	}
	return rules
}

var rlGateway = workload{
	name: "RL.CHECK and RL.FINISH", read: readGateway,
	request: func(context.Context, *proc.Process, time.Duration) (*load.Request, error) {
		return byTeam(func(team, org string) []string {
			call := fmt.Sprintf("%s AND %s AND %s ID %s", load.Key, team, org, load.Unique)
			return []string{
				fmt.Sprintf("RL.CHECK %s COST tokens %d", call, estimatedTokens),
				fmt.Sprintf("RL.FINISH %s COST tokens %d COST microusd %d", call, trueTokens, price),
			}
		}), nil
	},
	audit: auditBills(fmt.Sprintf("return %d - redis.call('RL.FIXED', KEYS[1], '%[1]d', '30d', 'OF', 'microusd', 'PEEK')[3]", payers[2].budget30d)),
}

var luaGateway = workload{
	name: "gateway_check.lua and gateway_finish.lua", read: readGateway,
	request: func(ctx context.Context, p *proc.Process, _ time.Duration) (*load.Request, error) {
		check, errCheck := loadBaseline(ctx, p, "gateway_check.lua")
		finish, errFinish := loadBaseline(ctx, p, "gateway_finish.lua")
		var limits, rates string
		for _, p := range payers {
			limits += fmt.Sprintf(" %d %d %d %d", p.requestsADay, p.tokensAMinute, p.budget30d, concurrency)
			rates += fmt.Sprintf(" %d", p.tokensAMinute)
		}
		return byTeam(func(team, org string) []string {
			call := fmt.Sprintf("7 r:%[1]s %[2]s l:%[2]s %[3]s l:%[3]s %[4]s l:%[4]s %[1]s", load.Unique, load.Key, team, org)
			return []string{
				fmt.Sprintf("EVALSHA %s %s %d%s", check, call, estimatedTokens, limits),
				fmt.Sprintf("EVALSHA %s %s %d %d%s", finish, call, trueTokens, price, rates),
			}
		}), cmp.Or(errCheck, errFinish)
	},
	audit: auditBills("return (select(4, struct.unpack('ddddd', redis.call('GET', KEYS[1]))))"),
}

func organisation(key int) string { return fmt.Sprint("org:", key%organisations) }

func byTeam(commands func(team, org string) []string) *load.Request {
	groups := make([][]string, teams)
	for i := range groups {
		groups[i] = commands(fmt.Sprint("team:", i), organisation(i))
	}
	return load.NewRequestByGroup(groups...)
}

func readGateway(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 6 || reply[5] != int64(len(payers)) {
		return false, 0, errors.New("not a verdict, and then every payer settled")
	}
	return readDecision(reply[:5])
}

// auditBills checks that each organisation has paid for exactly its requests. The script returns what a key has spent.
func auditBills(script string) func(context.Context, *proc.Process, []uint32) error {
	return func(ctx context.Context, p *proc.Process, calls []uint32) error {
		owed := map[string]int64{}
		for key, n := range calls {
			owed[organisation(key)] += int64(n) * price
		}
		for org, want := range owed {
			spent, err := p.Client.Eval(ctx, script, []string{org}).Int64()
			if err != nil {
				return err
			}
			if spent != want {
				return fmt.Errorf("%s was billed %d, not %d", org, spent, want)
			}
		}
		return nil
	}
}
