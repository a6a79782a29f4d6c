package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/service"
	"rlserver/rules"
)

const gatewayRules = `
[plans]
free = ["2/minute", "1000/minute of tokens"]
pro  = ["6/minute", "9000/minute of tokens", "lease 2 2m"]
[rules]
"key:*"   = "plan free"
"org:*"   = ["4/hour", "5000/month of microusd keep 35d"]
"crawl:*" = "2/minute shared"
"paced:*" = ["bucket 1/s burst 1", "fixed 3 1h"]`

// eachGateway runs a test under gatewayRules, wherever counts can be kept. Waiting moves the clock.
func eachGateway(t *testing.T, test func(t *testing.T, c *client.Client, clock *testClock)) {
	t.Helper()
	for _, protocol := range []int{0, 2, 3} {
		t.Run([]string{"embedded", "", "RESP2", "RESP3"}[protocol], func(t *testing.T) {
			clock := new(testClock)
			opts := client.Options{Clock: clock, Rules: gatewayRules}
			if protocol != 0 {
				file, err := rules.Open(writeRulesFile(t, gatewayRules))
				require.NoError(t, err)
				s := startServer(t, service.Config{Rules: file}, nil)
				clock, opts = &s.clock, client.Options{Clock: &s.clock, Redis: newRedis(t, &redis.Options{Addr: s.addr, Protocol: protocol})}
			}
			test(t, newClient(t, opts), clock)
		})
	}
}

func allowGroup(t *testing.T, g client.Group, opts ...client.CallOption) client.Verdict {
	t.Helper()
	v, err := g.Allow(t.Context(), opts...)
	require.NoError(t, err)
	return v
}

func usageOf(t *testing.T, l *client.Limiter) client.Usage {
	t.Helper()
	u, err := l.Usage(t.Context(), "k")
	require.NoError(t, err)
	return u
}

func describe(v client.Verdict) (lines []string) {
	for _, l := range v.Limits {
		lines = append(lines, fmt.Sprintf("%d %s|%s %s %s %s: %d of %d", l.Part, l.Rule, l.Plan, l.Algorithm, l.Window, l.Unit, l.Used, l.Limit))
	}
	return lines
}

func TestLimitsAsPeopleWriteThem(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		for i, same := range [][2]client.Limit{
			{"100/minute", client.Sliding(100, time.Minute)},
			{" 5 PER 15 minutes lockout 1h", client.Sliding(5, "15 m").Lockout(time.Hour)},
			{"10k/month of Tokens keep 35d", client.Fixed(10_000, client.Month).Of("tokens").Keep(35 * 24 * time.Hour)},
			{"fixed 9 year month 4 day 6 at 09:30", client.Fixed(9, client.Year).BillingMonth(time.April).BillingDay(6).At(9, 30)},
			{"fixed 9 week day 7", client.Fixed(9, client.Week).Weekday(time.Sunday)},
		} {
			written, built := c.MustLimiter("p", same[0]), c.MustLimiter("p", same[1])
			first := allow(t, written, fmt.Sprint(i))
			assert.Equal(t, first.Remaining-1, allow(t, built, fmt.Sprint(i)).Remaining)
		}
		for _, bad := range []client.Limit{"lease 5 2m", client.Unlimited, "5/fortnight", client.Sliding(5, "1m shadow"), client.Fixed(5, client.Day).In("UTC shadow")} {
			_, err := c.Limiter("p", bad)
			assert.Error(t, err, bad)
		}
	})
}

func TestLimiterWithAUnitIsChargedAndSettledInIt(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, _ *testClock) {
		calls, tokens := c.MustLimiter("p", "100/minute"), c.MustLimiter("p", "100/minute of tokens")
		v := allowGroup(t, client.All(calls.On("k"), tokens.On("k")), client.CostOf("Tokens", 80), client.Token("job"))
		assert.Equal(t, []int64{99, 20}, []int64{v.Parts[0].Remaining, v.Parts[1].Remaining})
		_, err := tokens.Settle(t.Context(), "k", "job", 30)
		require.NoError(t, err)
		assert.Equal(t, []int64{99, 70}, []int64{served(t, calls, "k").Remaining, served(t, tokens, "k").Remaining})

		_, err = calls.Allow(t.Context(), "k", client.CostOf("tokens", 1))
		assert.ErrorContains(t, err, "no limit of the call counts")
		_, err = tokens.Finish(t.Context(), "k", "job", client.CostOf("tokns", 1))
		assert.ErrorContains(t, err, "no limit of the call counts")
		_, err = calls.Allow(t.Context(), "k", client.Plan("pro"))
		assert.ErrorContains(t, err, "need a limiter from Client.Rule")
		assert.ErrorContains(t, calls.Assign(t.Context(), "k", "pro", client.Forever), "need a limiter from Client.Rule")
	})
}

func TestGatewayIsTwoCallsARequest(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, _ *testClock) {
		keys, orgs := c.MustRule("key"), c.MustRule("org")
		g := client.All(keys.On("k1", client.Plan("pro")), orgs.On("acme"))
		v := allowGroup(t, g, client.Token("r1"), client.CostOf("tokens", 8000))
		assert.True(t, v.HoldsLease())
		assert.Equal(t, []string{
			"0 |pro sliding 1m : 1 of 6", "0 |pro sliding 1m tokens: 8000 of 9000", "0 |pro lease 2m : 1 of 2",
			"1 org:*| sliding 1h : 1 of 4", "1 org:*| fixed month microusd: 0 of 5000",
		}, describe(v))
		assert.Equal(t, []int64{1, 3}, []int64{v.Parts[0].Remaining, v.Parts[1].Remaining})

		v = allowGroup(t, g, client.Token("r2"), client.CostOf("tokens", 8000))
		assert.Equal(t, []bool{false, false, true}, []bool{v.Allowed, v.Parts[0].Allowed, v.Parts[1].Allowed})

		known, err := g.Finish(t.Context(), "r1", client.CostOf("tokens", 2100), client.CostOf("microusd", 6300))
		require.NoError(t, err)
		assert.True(t, known)
		v, err = g.Peek(t.Context())
		require.NoError(t, err)
		assert.False(t, v.Allowed, "the money is spent")
		assert.Equal(t, []string{
			"0 |pro sliding 1m : 1 of 6", "0 |pro sliding 1m tokens: 2100 of 9000", "0 |pro lease 2m : 0 of 2",
			"1 org:*| sliding 1h : 1 of 4", "1 org:*| fixed month microusd: 6300 of 5000",
		}, describe(v))

		for want, opts := range map[string][]client.CallOption{
			"no plan": {client.Plan("gold")}, "counts the unit": {client.CostOf("tokns", 1)}, "invalid cost": {client.CostOf("tokens", -1)},
		} {
			_, err = keys.Allow(t.Context(), "k1", opts...)
			assert.ErrorContains(t, err, want)
		}
		_, err = keys.Allow(t.Context(), "k1", client.Plan("pro"))
		assert.ErrorIs(t, err, client.ErrNoHolder)
		_, err = c.AllowAll(t.Context(), keys.On("k1", client.Cost(2)), orgs.On("acme"))
		assert.ErrorContains(t, err, "only the Plan can differ")
	})
}

func TestSharedCountIsChargedAndRefunded(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, _ *testClock) {
		l := c.MustRule("crawl")
		allow(t, l, "a")
		allow(t, l, "b", client.Token("job"))
		assert.False(t, allow(t, l, "c").Allowed)
		_, err := l.Settle(t.Context(), "b", "job", 0)
		require.NoError(t, err)
		assert.True(t, allow(t, l, "c").Allowed)
	})
}

func TestPlanAndOverrideOutlastResetAndShowInUsage(t *testing.T) {
	eachGateway(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l, ctx := c.MustRule("key"), t.Context()
		calls := func() client.LimitDecision {
			v, err := c.PeekAll(ctx, l.On("k"))
			require.NoError(t, err)
			return v.Limits[0]
		}
		require.Equal(t, 2, admittedOf(t, 3, l, "k"))
		require.NoError(t, l.Assign(ctx, "k", "pro", client.Forever))
		assert.Equal(t, int64(4), calls().Remaining, "what was used stays used")
		require.NoError(t, l.Override(ctx, "k", "9/minute", time.Hour))
		allow(t, l, "k", client.Token("r1"))
		require.NoError(t, l.Ban(ctx, "k", client.Forever))
		assert.Equal(t, client.Usage{
			Counts: []client.Count{{Algorithm: "sliding", Window: "1m", Used: 3, ResetAt: at(time.Minute)}},
			Leased: 1, Leases: []client.Lease{{Holder: "r1", Cost: 1, Until: at(2 * time.Minute)}},
			Banned: true, Plan: "pro", Overrides: []client.Override{{Limit: "sliding 9 1m", Until: at(time.Hour)}},
		}, usageOf(t, l))

		require.NoError(t, l.Unban(ctx, "k"))
		assert.Equal(t, int64(6), calls().Remaining)
		require.NoError(t, l.Reset(ctx, "k"))
		assert.Equal(t, int64(9), calls().Remaining)
		clock.Advance(time.Hour)
		assert.Equal(t, int64(6), calls().Limit)
		require.NoError(t, l.Override(ctx, "k", client.Unlimited, client.Forever))
		assert.Equal(t, int64(client.NoLimit), allow(t, l, "k").Limit)
		require.NoError(t, l.EndOverrides(ctx, "k"))
		require.NoError(t, l.Unassign(ctx, "k"))
		assert.Zero(t, usageOf(t, l))

		assert.ErrorContains(t, l.Assign(ctx, "k", "gold", client.Forever), "no plan")
		assert.ErrorContains(t, l.Assign(ctx, "k", "none", client.Forever), "Unassign")
		assert.ErrorContains(t, l.Assign(ctx, "k", "pro", 0), "invalid duration")
		assert.ErrorContains(t, l.Override(ctx, "k", "", client.Forever), "no limit given")
	})
}

func TestUsageHasKeptTotals(t *testing.T) {
	eachBackend(t, func(t *testing.T, c *client.Client, clock *testClock) {
		l := c.MustLimiter("p", client.Fixed(9, "1h").Keep(24*time.Hour))
		allow(t, l, "k", client.Cost(4))
		clock.Advance(time.Hour)
		want := client.Count{Algorithm: "fixed", Window: "1h", ResetAt: at(time.Hour), Closed: []client.Total{{Start: at(0), End: at(time.Hour), Used: 4}}}
		assert.Equal(t, []client.Count{want}, usageOf(t, l).Counts)
		allow(t, l, "k")
		want.Used, want.ResetAt = 1, at(2*time.Hour)
		assert.Equal(t, []client.Count{want}, usageOf(t, l).Counts)
	})
}

func eachLocalRules(t *testing.T, test func(t *testing.T, c *flakyClient, keys, orgs *client.Limiter)) {
	t.Helper()
	for name, local := range map[string]string{"all rules": gatewayRules, "no rules": "", "some rules": "[rules]\n'org:*' = '4/hour'"} {
		t.Run(name, func(t *testing.T) {
			c := newFlakyClientOf(t, gatewayRules, client.Options{Rules: local})
			test(t, c, c.MustRule("key"), c.MustRule("org"))
		})
	}
}

func TestOutageGoesOnFromEachKeyAndUnitOfACheck(t *testing.T) {
	eachLocalRules(t, func(t *testing.T, c *flakyClient, keys, orgs *client.Limiter) {
		call := func(key, org string, tokens int64) client.Verdict {
			return allowGroup(t, client.All(keys.On(key), orgs.On(org)), client.CostOf("tokens", tokens))
		}
		call("k1", "acme", 900)
		call("k2", "acme", 100)

		c.down.Store(true)
		v := call("k1", "acme", 101)
		assert.Equal(t, []bool{true, false, false, true}, []bool{v.Degraded, v.Allowed, v.Parts[0].Allowed, v.Parts[1].Allowed})
		assert.True(t, call("k1", "acme", 100).Allowed)
		assert.True(t, call("k2", "acme", 1).Allowed, "the refusal cost acme nothing")
		assert.False(t, call("k2", "other", 1).Allowed, "k2 has made its two calls")
		assert.Equal(t, time.Hour, call("k3", "acme", 1).RetryAfter)
		assert.False(t, call("unseen", "other", 1001).Allowed)
		assert.True(t, call("unseen", "other", 1000).Allowed)
	})
}

func TestOutageRemembersLeasesAndSpentUnits(t *testing.T) {
	eachLocalRules(t, func(t *testing.T, c *flakyClient, keys, orgs *client.Limiter) {
		pro := client.All(keys.On("k", client.Plan("pro")))
		allowGroup(t, pro, client.Token("a"), client.CostOf("tokens", 8000))
		allowGroup(t, pro, client.Token("b"))
		allow(t, orgs, "acme", client.CostOf("microusd", 5000))

		c.down.Store(true)
		assert.False(t, allow(t, orgs, "acme").Allowed, "no money is left")
		assert.False(t, allowGroup(t, pro, client.Token("c")).Allowed, "no lease is left")
		_, err := pro.Finish(t.Context(), "a", client.CostOf("tokens", 1000))
		assert.ErrorIs(t, err, client.ErrUnavailable)
		assert.False(t, allowGroup(t, pro, client.Token("c"), client.CostOf("tokens", 8001)).Allowed)
		assert.True(t, allowGroup(t, pro, client.Token("c"), client.CostOf("tokens", 8000)).Allowed)
	})
}

func TestOutageKeepsAKeyOnItsAssignedPlan(t *testing.T) {
	c := newFlakyClientOf(t, gatewayRules, client.Options{Rules: gatewayRules})
	l, ctx := c.MustRule("key"), t.Context()
	require.NoError(t, l.Assign(ctx, "here", "pro", client.Forever))
	require.NoError(t, l.Assign(ctx, "ended", "pro", time.Second))
	require.NoError(t, l.Assign(ctx, "downgraded", "pro", client.Forever))
	require.NoError(t, c.admin.Do(ctx, "RL.ASSIGN", "key:downgraded", "NONE").Err())
	require.NoError(t, c.admin.Do(ctx, "RL.ASSIGN", "key:by another", "pro").Err())
	allow(t, l, "downgraded")
	allow(t, l, "by another", client.Token("job"))

	c.down.Store(true)
	c.clock.Advance(time.Hour)
	for key, want := range map[string]bool{"here": true, "by another": true, "ended": false, "downgraded": false} {
		assert.Equal(t, want, allow(t, l, key, client.CostOf("tokens", 5000), client.Token("new")).Allowed, key)
	}
	assert.ErrorIs(t, l.Assign(ctx, "k", "pro", client.Forever), client.ErrUnavailable)
	_, err := l.Usage(ctx, "k")
	assert.ErrorIs(t, err, client.ErrUnavailable)
}

func TestCheckFollowsEachFallback(t *testing.T) {
	for fallback, want := range map[client.Fallback]int{client.FailOpen: 5, client.FailLocal: 2, client.FailClosed: 0} {
		c := downClient(t, client.Options{Fallback: fallback, Rules: gatewayRules})
		g := client.All(c.MustRule("key").On("k"), c.MustRule("org").On("acme"), c.MustRule("crawl").On("k"), c.MustRule("unknown").On("k"))
		assert.Equal(t, client.Never, allowGroup(t, g, client.CostOf("tokens", 1001)).RetryAfter)
		got := 0
		for range 5 {
			if allowGroup(t, g, client.CostOf("tokens", 10), client.CostOf("unheard", 1)).Allowed {
				got++
			}
		}
		assert.Equal(t, want, got, fallback)
		_, err := g.Finish(context.Background(), "job", client.CostOf("unheard", 1))
		assert.ErrorIs(t, err, client.ErrUnavailable)
	}
}
