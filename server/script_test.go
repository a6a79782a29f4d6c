package server

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/command"
	"rlserver/internal/resptest"
)

func TestARunawayScriptIsUndone(t *testing.T) {
	f := newFixture(t, setup{})
	c, listener := f.dial(), f.dial()
	listener.Do("SUBSCRIBE news")
	for runaway, cause := range map[string]string{
		"while true do pcall(function() repeat until false end) end":        "ran for over 1s",
		"local function f() return f() end f()":                             "ran for over 1s",
		"return (string.rep('a', 5000)):find('.-.-.-.-.-b')":                "ran for over 1s",
		"local function f() return 1 + f() end pcall(f)":                    "stack overflow",
		"local function f() pcall(error, 'x') return 1 + f() end pcall(f)":  "stack overflow",
		"local function f() pcall(f) end f()":                               "stack overflow",
		"local t = {} for i = 1, 1e9 do t[i] = {[1e6] = 1} end":             "MiB of memory|ran for over 1s",
		"return string.rep('x', 1e12)":                                      "string of over 16 MiB",
		"local s = 'x' while true do s = s .. s end":                        "string of over 16 MiB",
		"local t = {} for i = 1, 1e6 do t[i] = ('x'):rep(1e7) .. i end":     "MiB of memory|ran for over 1s",
		"local t = {} t[1] = t return t":                                    "contains itself",
		"local t = {} for i = 1, 100 do t = {t, t} end return t":            "ran for over 1s|MiB of memory|reply",
		"local t = {} for i = 1, 100 do t = {t, t} end cjson.encode(t)":     "string of over 16 MiB|ran for over 1s",
		"local t = {} for i = 1, 1e7 do t[i] = i end return redis.call(#t)": "cut short",
	} {
		reply := c.Call("EVAL", "redis.call('INCR', 'k') redis.call('PUBLISH', 'news', 1) "+runaway, "0").String()
		assert.Regexp(t, "^-ERR script .* cut short", reply, runaway)
		assert.Regexp(t, cause, reply, runaway)
		assert.Equal(t, "0", c.Do("EXISTS k"), runaway)
	}
	assert.Equal(t, `["pong" ""]`, listener.Do("PING"), "no message came first")
}

func TestAScriptHoldsUpOnlyItsOwnKeys(t *testing.T) {
	f := newFixture(t, setup{})
	slow, quick, other := f.dial(), f.dial(), "other"
	for engine.KeyOf([]byte(other)).Lock() == engine.KeyOf([]byte("slow")).Lock() {
		other += "'"
	}
	slow.Send(resptest.Encode("EVAL", "redis.log(redis.LOG_WARNING, 'started') while true do end", "1", "slow"))
	require.Eventually(t, func() bool { return strings.Contains(f.log.String(), "started") }, resptest.Patience, 1)
	assert.Equal(t, "1", quick.Call("EVAL", "return redis.call('INCR', KEYS[1])", "1", other).String())
	assert.NotContains(t, f.log.String(), "cut short", "the first script is still running")
}

// Each script moves a unit between two accounts that it did not declare, writing
// before it finds the second. The sum never changes for anyone.
func TestScriptsOnUndeclaredKeysAreAtomic(t *testing.T) {
	const (
		accounts, transfers = 8, 200
		transfer            = "redis.call('DECR', ARGV[1]) redis.call('INCR', ARGV[2]) return redis.call('INCR', 'transfers')"
		sum                 = "local sum = 0 for i = 0, 7 do sum = sum + (redis.call('GET', i) or 0) end return sum"
	)
	f := newFixture(t, setup{})
	clients := make([]*resptest.Client, accounts)
	for i := range clients {
		clients[i] = f.dial()
	}
	for round := range transfers {
		for i, c := range clients {
			c.Send(resptest.Encode("EVAL", transfer, "0", strconv.Itoa(i), strconv.Itoa((i+round)%accounts)) + resptest.Encode("EVAL", sum, "0"))
		}
	}
	for _, c := range clients {
		for range transfers {
			require.Equal(t, byte(':'), c.Receive().Kind)
			require.Equal(t, "0", c.Receive().String())
		}
	}
	assert.Equal(t, fmt.Sprintf(`"%d"`, accounts*transfers), clients[0].Do("GET transfers"))
}

func TestAnUnknownCommandIsLoggedOnce(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial()
	for i := range 1000 {
		c.Do("PFADD secret")
		c.Do(fmt.Sprint("NOPE", i))
	}
	assert.Equal(t, 1, strings.Count(f.log.String(), "command=pfadd"))
	assert.Equal(t, command.MaxUnknownNames+1, strings.Count(f.log.String(), "\n"))
	assert.NotContains(t, f.log.String(), "secret")
}
