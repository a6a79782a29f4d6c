package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
)

const lookupRules = `
[plans]
pro = ["sliding 100 1h", "fixed 1000 1d"]
[rules]
'api:*' = 'sliding 10 1h'
'login:*' = 'sliding 1 1m lockout 15m'
'bot:*' = ['sliding 5 1m', 'sliding 5 1m shared']
`

func after(d time.Duration) int64 { return enginetest.Start.Add(d).UnixMilli() }

func TestALookUpShowsRulePlanOverridesCountsAndBan(t *testing.T) {
	s := newSite(t, siteSetup{rules: lookupRules})
	s.repeat(1, "RL.ASSIGN", "api:acme", "pro")
	s.repeat(1, "RL.OVERRIDE", "api:acme", "sliding 200 1h", "FOR", "2h")
	s.repeat(3, "RL.CHECK", "api:acme")
	s.repeat(1, "RL.FIXED", "api:acme", "9", "5m")
	s.repeat(1, "RL.ACQUIRE", "api:acme", "9", "30s", "job\n1")
	s.repeat(1, "RL.BAN", "api:acme", "10m")

	page := s.lookUp("  api:acme\r\n")
	assert.Equal(t, "api:acme", page.Key)
	assert.Equal(t, "api:*", page.Rule)
	assert.Equal(t, []string{"sliding 10 1h"}, page.RuleLimits)
	assert.Equal(t, []keyEntry{{
		Stored: true, Next: &verdict{RetryAfterMs: 600_000}, BannedUntilMs: after(10 * time.Minute),
		Plan:      &setting{Text: "pro", UntilMs: limit.Never},
		Overrides: []setting{{Text: "sliding 200 1h", UntilMs: after(2 * time.Hour)}},
		Counts: []countRow{
			{Limit: "sliding 200 1h", Used: 3, Max: new(int64(200)), ResetAtMs: after(time.Hour)},
			{Limit: "fixed 1000 1d", Used: 3, Max: new(int64(1000)), ResetAtMs: after(24 * time.Hour)},
			{Limit: "fixed 5m", Used: 1, ResetAtMs: after(5 * time.Minute)},
		},
		Leased: 1, Leases: []leaseRow{{`"job\n1"`, 1, after(30 * time.Second)}},
	}}, page.Entries)
}

func TestALookUpChargesCreatesAndLocksOutNothing(t *testing.T) {
	s := newSite(t, siteSetup{rules: lookupRules})
	s.repeat(1, "RL.CHECK", "login:ada")
	before := s.service.Status().Keys
	for range 3 {
		entry := s.lookUp("login:ada").Entries[0]
		assert.False(t, entry.Next.Allowed)
		assert.Equal(t, []countRow{{Limit: "sliding 1 1m lockout 15m", Used: 1, Max: new(int64(1)), ResetAtMs: after(time.Minute)}}, entry.Counts)
		assert.True(t, s.lookUp("bot:new").Entries[0].Next.Allowed)
		assert.Equal(t, []keyEntry{{}}, s.lookUp("no rule").Entries)
	}
	assert.Equal(t, before, s.service.Status().Keys)
	for _, rule := range s.service.Status().Rules {
		assert.Zero(t, rule.Outcomes().Refused, rule.Pattern)
	}

	s.repeat(1, "RL.CHECK", "login:ada")
	assert.Equal(t, after(15*time.Minute), s.lookUp("login:ada").Entries[0].Counts[0].LockedUntilMs)
}

func TestALookUpTellsASharedCountFromTheKeysOwn(t *testing.T) {
	s := newSite(t, siteSetup{rules: lookupRules})
	s.repeat(1, "RL.CHECK", "bot:a")
	s.repeat(2, "RL.CHECK", "bot:b")
	assert.Equal(t, []countRow{
		{Limit: "sliding 5 1m", Used: 1, Max: new(int64(5)), ResetAtMs: after(time.Minute)},
		{Limit: "sliding 5 1m", Used: 3, Max: new(int64(5)), Shared: true},
	}, s.lookUp("bot:a").Entries[0].Counts)
}

func TestAListedKeyIsFoundWhateverItsBytesAndItsDatabase(t *testing.T) {
	s := newSite(t, siteSetup{})
	const key = " Zoë\u200b\xff&#+"
	s.repeat(1, "SELECT", "3")
	s.repeat(2, "RL.FIXED", key, "1", "1m")
	s.repeat(1, "SELECT", "5")
	s.repeat(1, "SET", key, "1")

	listed := s.snapshot().Refused.Keys
	require.Len(t, listed, 1)
	assert.Equal(t, []keyEntry{
		{Database: 3, Stored: true, Counts: []countRow{{Limit: "fixed 1m", Used: 1, ResetAtMs: after(time.Minute)}}},
		{Database: 5, Stored: true, OtherType: true},
	}, s.lookUp(listed[0].Key).Entries)
}

func TestALookUpSaysWhatIsWrong(t *testing.T) {
	for key, want := range map[string]string{
		" ":    "give a key",
		`"ada`: "close the quotes",
		strings.Repeat("k", engine.MaxKeyBytes+1): "at most 4096 bytes",
	} {
		w := get(showing(new(fakeSource), Config{}), "/key.json?key="+url.QueryEscape(key))
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), want)
	}
	w := get(New(Config{}), "/key.json?key=ada")
	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.Contains(t, w.Body.String(), "loading")
}
