package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
)

func TestAtTheMemoryCap(t *testing.T) {
	f := &fixture{t: t}
	e := engine.New(engine.Options{Clock: &f.clock, Memory: engine.NewMemory(1 << 20)})
	t.Cleanup(e.Close)
	f.serve(e, setup{})
	c, listener := f.dial(), f.dial()
	listener.Do("SUBSCRIBE news")
	c.Do("RL.FIXED spent 1 1h")
	c.Do("SET count 5")
	c.Do("ZADD log 1 a")
	sha := c.Call("SCRIPT", "LOAD", "return 1").Text
	assert.Regexp(t, "^-OOM ", c.Call("EVAL", "for i=1,1e6 do redis.call('SET',i,string.rep('x',1000)) end", "0").String())
	assert.Equal(t, "3", c.Do("DBSIZE"))
	for i, size := 0, 1000; size > 1; i++ {
		if strings.HasPrefix(c.Call("SET", fmt.Sprint(i), strings.Repeat("x", size)).Text, "OOM ") {
			size /= 10
		}
	}

	for _, line := range []string{"RL.SLIDING a-new-key 5 1m", "RL.ALL spent SLIDING 5 1m AND a-new-key FIXED 5 1m", "MSET count 9 a-new-key 1", "RL.BAN a-new-key 1h"} {
		assert.Regexp(t, "^-OOM ", c.Do(line), line)
	}
	assert.Regexp(t, "^-OOM ", c.Call("EVAL", "redis.call('INCR','count') redis.call('PUBLISH','news','x') redis.pcall('SET','a-new-key',1)", "0").String())
	c.Send("MULTI\r\nINCR count\r\nPUBLISH news x\r\nSET a-new-key 1\r\nEXEC\r\n")
	for range 4 {
		c.Receive()
	}
	assert.Regexp(t, "^-OOM ", c.Receive().String(), "all of a transaction, so that no limiter reads a count that was not kept")

	assert.Equal(t, "6", c.Do("INCR count"))
	assert.Regexp(t, `^\[0 1 0 `, c.Do("RL.FIXED spent 1 1h"))
	assert.Equal(t, "1", c.Do("ZADD log 2 b"))
	assert.Equal(t, sha, c.Call("SCRIPT", "LOAD", "return 1").Text)
	c.Do("PUBLISH news first")
	assert.Contains(t, listener.Receive().String(), "first")
	assert.Regexp(t, `maxmemory:1048576\\r`, c.Do("INFO"))
	assert.Contains(t, f.log.String(), "raise --maxmemory")

	require.Equal(t, "2", c.Do("DEL 0 1"))
	assert.Regexp(t, `^\[1 5 4 `, c.Do("RL.SLIDING a-new-key 5 1m"))
}
