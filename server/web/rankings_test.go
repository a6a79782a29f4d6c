package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARuleUnderAttackIsFirstAmongBusierOnes(t *testing.T) {
	var file strings.Builder
	file.WriteString("[rules]\n'login:*' = 'sliding 1 1d'\n")
	for i := range listedRules {
		fmt.Fprintf(&file, "'busy%d:*' = 'sliding 100 1d'\n", i)
	}
	s := newSite(t, siteSetup{rules: file.String()})
	for i := range listedRules {
		s.repeat(10+i, "RL.CHECK", fmt.Sprintf("busy%d:ada", i))
	}
	s.repeat(3, "RL.CHECK", "login:ada")
	s.repeat(2, "RL.FIXED", "elsewhere", "1", "1d")

	snap := s.snapshot()
	require.Len(t, snap.Rules.Ranked, listedRules)
	assert.Equal(t, ruleRow{Pattern: "login:*", Limits: []string{"sliding 1 1d"}, Admitted: 1, Refused: 2}, snap.Rules.Ranked[0])
	assert.Equal(t, fmt.Sprintf("busy%d:*", listedRules-1), snap.Rules.Ranked[1].Pattern)
	assert.Equal(t, []keyRow{{Key: "login:ada", Count: 2, Rule: "login:*"}, {Key: "elsewhere", Count: 1}}, snap.Refused.Keys)
}

func TestAUserSeesOnlyItsOwnKeysAndRules(t *testing.T) {
	s := newSite(t, siteSetup{
		rules: "[rules]\n'*' = '1/day'\n'shop:*' = '1/day'\n'bank:*' = '1/day'\n'bank:acme' = '2/day'\n",
		users: "user shop on >shop ~shop:* ~? +@all\nuser board on >board ~* +rl.top\n",
	})
	for i := range 100 { // each refused more than the user's own key
		s.repeat(4, "RL.CHECK", fmt.Sprint("bank:", i))
	}
	s.repeat(2, "RL.CHECK", "shop:ada")

	s.user = "shop"
	snap := s.snapshot()
	assert.Equal(t, "shop", snap.OnlyKeysOf)
	assert.Equal(t, []keyRow{{Key: "shop:ada", Count: 1, Rule: "shop:*"}}, snap.Refused.Keys)
	assert.Equal(t, 1, snap.Rules.Count)
	assert.NotContains(t, s.get("/status.json").Body.String(), "bank")
	assert.Equal(t, "shop:*", s.lookUp("shop:ada").Rule)
	for _, key := range []string{"bank:1", "bank:acme", `"\x62ank:1"`} {
		assert.Equal(t, http.StatusForbidden, s.get("/key.json?key="+key).Code, key)
	}

	s.user = "board"
	snap = s.snapshot()
	assert.Len(t, snap.Refused.Keys, listedKeys)
	assert.Nil(t, snap.Rules, "it may not run RL.RULES")
	assert.Empty(t, snap.Refused.Keys[0].Rule)
	assert.Equal(t, http.StatusForbidden, s.get("/key.json?key=bank:1").Code, "it may not run RL.INFO")
}
