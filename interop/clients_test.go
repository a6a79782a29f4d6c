package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClientsConnectWithDefaultOptions(t *testing.T) {
	for client, command := range map[string][]string{
		"ioredis":    {"node", "node/ioredis.mjs"},
		"node-redis": {"node", "node/node-redis.mjs"},
		"redis-py":   {"python", "python/redis_py.py"},
	} {
		t.Run(client, func(t *testing.T) {
			open, guarded := start(t, rlserver), start(t, rlserver, "--requirepass", "secret")
			assert.Equal(t, "1 5 4 0", run(t, command[0], command[1], open.url()))
			assert.Equal(t, "1 5 4 0", run(t, command[0], command[1], "redis://:secret@"+guarded.addr()+"/2"))
		})
	}
}

func TestRedisCLIShowsHints(t *testing.T) {
	s := start(t, rlserver)
	assert.Equal(t, "window [ALIGNED] [TZ zone] [MONTH month] [DAY day] [AT time] [KEEP duration] "+
		"[COST cost] [PEEK] [ID token] [TTL duration] [FORCE] [DELAY duration] [LOCKOUT duration] [SHADOW] [OF unit]",
		run(t, "redis-cli", "-p", s.port, "--test_hint", "rl.fixed k 5 "))
	assert.Contains(t, run(t, "redis-cli", "-p", s.port, "help", "rl.sliding"), "exact log")
}

func TestRedisBenchmarkRunsWithNoWarning(t *testing.T) {
	s := start(t, rlserver)
	output := run(t, "redis-benchmark", "-p", s.port, "--csv", "-n", "3200", "-P", "16", "RL.FIXED", "k", "10000", "1h")
	assert.Regexp(t, `^"test",.*\n"RL.FIXED k 10000 1h",.*$`, output)
	assert.Regexp(t, `^\[1 10000 6\d\d\d `, s.dial().Do("RL.FIXED k 10000 1h PEEK"))
}
