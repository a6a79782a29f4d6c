package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachCommandIsCountedUnderItsName(t *testing.T) {
	f := newFixture(t)
	f.connect().do("RL.FIXED k 5 1s", "RL.FIXED k 5 1s", "SET s v", "MULTI", "GET s", "EXEC", "CLIENT ID")
	f.connect().do("EVAL return{redis.call('GET','s'),redis.call('GET','s')} 0", "RL.FIXED k 5 1s", "NOPE")
	stats, calls := f.Stats(), map[string]int64{}
	for _, used := range stats.ByCommand {
		calls[used.Name] = used.Calls
		assert.Positive(t, used.Time, used.Name)
	}
	assert.Equal(t, map[string]int64{"rl.fixed": 3, "set": 1, "multi": 1, "get": 3, "exec": 1, "client|id": 1, "eval": 1}, calls)
	assert.EqualValues(t, 11, stats.Commands)
}

func TestTimedCallsShareOutThoseThatWereNot(t *testing.T) {
	const untimed = 100 * timedInARow
	var c commandCounter
	c.calls.Store(untimed)
	c.toTime.Store(timedInARow)
	var sample time.Duration
	for took := range time.Duration(timedInARow) {
		c.calls.Add(1)
		c.addTime(took)
		sample += took
	}
	assert.EqualValues(t, 101*sample, c.nanos.Load())
	assert.Equal(t, c.calls.Load(), c.covered.Load())
}

func TestOnlyReadsAreHitsAndMisses(t *testing.T) {
	f := newFixture(t)
	f.connect().do("SET a 1", "INCR a", "RL.FIXED k 5 1s", "WATCH a", "MGET a b c", "SCARD d", "EVAL_RO return(redis.call('GET',KEYS[1])) 1 a")
	assert.EqualValues(t, 2, f.Stats().Hits)
	assert.EqualValues(t, 3, f.Stats().Misses)
}

func TestBytesInAndOutAreCounted(t *testing.T) {
	f := newFixture(t)
	c := f.connect()
	c.session.CountInput(len("PING\r\n"))
	c.do("PING")
	assert.EqualValues(t, len("PING\r\n"), f.Stats().InputBytes)
	assert.EqualValues(t, len("+PONG\r\n"), f.Stats().OutputBytes)
}

func TestAScriptsErrorIsCountedUnderItsCode(t *testing.T) {
	f := newFixture(t)
	c := f.connect()
	returned := func(text string) {
		c.do("EVAL return{err='" + strings.ReplaceAll(text, " ", `\32`) + "'} 0")
	}
	replies := c.do(`EVAL return(redis.error_reply('LIMITED\32x')) 0`, "EVAL return{redis.error_reply('x')} 0")
	assert.Equal(t, []string{"-LIMITED x", "*1 -ERR x"}, replies)
	returned("LIMITED again")
	returned("ONEWORD")
	returned(strings.Repeat("L", maxCodeBytes+1) + " x")
	returned("user:ada is over")
	stats := f.Stats()
	assert.Subset(t, stats.ErrorsByCode(), map[string]int64{"LIMITED": 2, "ERR": 3, "OTHER": 1})

	for i := range 2 * maxScriptCodes {
		returned(fmt.Sprint("CODE", i, " x"))
	}
	returned("LIMITED still")
	stats = f.Stats()
	assert.Len(t, stats.ScriptErrors, maxScriptCodes)
	assert.Subset(t, stats.ErrorsByCode(), map[string]int64{"LIMITED": 3, "OTHER": maxScriptCodes + 2})
	assert.EqualValues(t, 2*maxScriptCodes+4, stats.Errors[slices.Index(ErrorCodes[:], otherErrors)])
}

func TestAMessageThatNobodyHearsIsNotCopied(t *testing.T) {
	c := newFixture(t).connect()
	args := [][]byte{[]byte("PUBLISH"), []byte("channel"), make([]byte, 1000)}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		c.session.Add(args)
		c.err = c.session.Run(c.session.ctx.now)
	}))
	assert.Equal(t, ":0", c.do("PING")[0])
}
