package command

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
)

// routed hides a local keyspace's type, so that sessions use it as they do a cluster.
func routed(c *Config) { c.Keyspace = struct{ keyspace.Keyspace }{c.Keyspace} }

func onBothBackends(t *testing.T, test func(t *testing.T, backend func(*Config))) {
	t.Helper()
	t.Run("direct", func(t *testing.T) { test(t, func(*Config) {}) })
	t.Run("routed", func(t *testing.T) { test(t, routed) })
}

func TestAPanicCostsOneReplyAndNoLock(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend func(*Config)) {
		f := newFixture(t, backend)
		f.table.add("test", []*command{{name: "bug", arity: -1, flags: reads | locksAll, run: func(c *Context, _ [][]byte) error {
			c.out.Array(2)
			panic("a bug")
		}}})
		assert.Equal(t, []string{"+PONG", "-ERR internal error; see the server's log"}, f.connect().do("PING", "BUG secret"))
		assert.Equal(t, []string{":0"}, f.connect().do("DBSIZE"))
		assert.Contains(t, f.log.String(), "a bug")
		assert.NotContains(t, f.log.String(), "secret")
	})
}

// A funcDisk never fails beforehand, and calls itself to sync.
type funcDisk func() error

func (funcDisk) Err() error           { return nil }
func (d funcDisk) WaitDurable() error { return d() }

func TestRepliesWaitForTheDiskWithNoLockHeld(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend func(*Config)) {
		syncs := 0
		c := newFixture(t, func(c *Config) {
			c.Keyspace = keyspace.NewLocal(c.Clock, funcDisk(func() error {
				c.Clock.NewTx().Run(engine.AllLocks, c.Clock.Now(), func() {})
				if syncs++; syncs > 1 {
					return errors.New("not safe")
				}
				return nil
			}), c.Broker)
		}, backend).connect()
		c.do(slices.Repeat([]string{"RL.FIXED k 5 1m"}, 3)...)
		c.do("PING")
		assert.Equal(t, 1, syncs, "once for the batch, and not for a reply that tells of no key")

		const failed = "-MISCONF the disk is failing, so the command may or may not be kept: not safe"
		assert.Equal(t, []string{"+PONG", failed, "+OK", "+QUEUED", failed, "$3 end"},
			c.do("PING", "RL.FIXED k 5 1m", "MULTI", "GET a", "EXEC", "ECHO end"))
	})
}

func TestAReplyWaitsForMemoryAndItsCommandRunsOnce(t *testing.T) {
	large := strings.Repeat("x", 100<<10)
	onBothBackends(t, func(t *testing.T, backend func(*Config)) {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, backend)
			f.memory = budget.NewPool(func() int64 { return 2 << 20 })
			c := f.connect()
			c.do("RPUSH l "+large+" "+large, "SET k "+large)

			// One client has the pool, and another has overdrawn it.
			holder, overdrawer := f.memory.NewAccount(nil).NewClaim(), f.memory.NewAccount(nil).NewClaim()
			holder.Set(2 << 20)
			require.NoError(t, overdrawer.Await(1<<20))
			var freed atomic.Bool
			time.AfterFunc(time.Second, func() {
				freed.Store(true)
				holder.Set(0)
				overdrawer.Set(0)
			})
			assert.Regexp(t, `^\*5 :1 `, f.connect().do("RL.FIXED small 5 1m")[0])
			assert.False(t, freed.Load(), "a decision does not wait")

			replies := c.do("INCR n", "LPOP l", "SET k new GET", "GET k", "LLEN l", "INCR n")
			assert.True(t, freed.Load())
			assert.Equal(t, []string{":1", "$102400 " + large, "$102400 " + large, "$3 new", ":1", ":2"}, replies)
			time.Sleep(time.Second) // for the pool to stop looking for hoarders
		})
	})
}

func TestACommandWhoseReplyCanNeverFitChangesNothing(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend func(*Config)) {
		f := newFixture(t, backend)
		f.connect().do("SET k " + strings.Repeat("x", 100<<10))
		f.memory = budget.NewPool(func() int64 { return 64 << 10 })
		c := f.connect()
		for _, line := range []string{
			"SET k new GET", "GETDEL k", "GETEX k PX 1",
			"EVAL return({redis.call('GET','k'),redis.call('DEL','k')}) 0",
		} {
			assert.Regexp(t, "^-OOM the reply", c.do(line)[0], line)
			assert.Equal(t, []string{":-1"}, c.do("PTTL k"), line)
		}
		for _, field := range []string{"ok", "err"} {
			assert.Regexp(t, "^-OOM the reply", c.do("EVAL return({" + field + "=redis.call('GET','k')}) 0")[0], field)
		}
		assert.Regexp(t, `^\*2 -OOM the reply .* :1$`, c.do("MULTI", "GETDEL k", "INCR n", "EXEC")[3])
		assert.Equal(t, []string{":1"}, c.do("EXISTS k"))
		c.session.Close()
		assert.Zero(t, f.memory.Used())
	})
}

// fullPool returns a pool that stays full, as idle connections can keep one.
func fullPool() *budget.Pool {
	const limit = 1 << 20
	pool := budget.NewPool(func() int64 { return limit })
	for range limit / budget.SmallBytes {
		pool.NewAccount(nil).Add(budget.SmallBytes)
	}
	return pool
}

func TestModestTransactionsRunInAFullPool(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend func(*Config)) {
		f := newFixture(t, backend)
		f.memory = fullPool()
		c, value := f.connect(), strings.Repeat("x", 100)
		long := slices.Concat([]string{"WATCH" + strings.Repeat(" k", 100), "MULTI"}, slices.Repeat([]string{"INCR n"}, 200), []string{"EXEC"})
		replies := c.do(long...)
		assert.Equal(t, "+OK", replies[0])
		assert.Regexp(t, `^\*200 :1 .* :200$`, replies[len(replies)-1])

		c.do("SET k " + value)
		for reply := range slices.Chunk(c.do(slices.Repeat([]string{"MULTI", "GET k", "EXEC"}, 200)...), 3) {
			require.Equal(t, "*1 $100 "+value, reply[2])
		}
	})
}

func TestKeysClaimsItsMemoryBeforeItGathersNames(t *testing.T) {
	const keys, keyBytes = 500, 1000
	f := newFixture(t)
	c := f.connect()
	for i := range keys {
		c.do(fmt.Sprintf("SET %0*d v", keyBytes, i))
	}
	f.memory = fullPool()
	c = f.connect()
	search := keySearch{pattern: []byte("*"), count: math.MaxInt64}
	_, err := search.run(&c.session.ctx, 0)
	require.Error(t, err)
	assert.Less(t, len(search.names), budget.SmallBytes)
	assert.Greater(t, c.session.wire.Needed(), keys*keyBytes)
	assert.Regexp(t, `^\*500 `, f.connect().do("KEYS *")[0])
}

func toWords(line string) [][]byte { return bytes.Fields([]byte(line)) }

func TestATransactionThatDoesNotFitIsAbortedAndFreed(t *testing.T) {
	f := newFixture(t)
	f.memory = budget.NewPool(func() int64 { return 64 << 10 })
	c, set := f.connect(), "SET k "+strings.Repeat("x", 40<<10)
	assert.Equal(t, []string{"+OK", "+QUEUED", "-" + string(errNoClientMemory), "+QUEUED"}, c.do("MULTI", set, set, set))
	assert.Less(t, f.memory.Used(), int64(budget.SmallBytes))
	assert.Regexp(t, "^-EXECABORT", c.do("EXEC")[0])
	assert.Equal(t, []string{":0"}, c.do("EXISTS k"))
}

// FuzzJobs gives a leader any bytes for a job, and the client's node any for its results.
func FuzzJobs(f *testing.F) {
	f.Add((&entry{db: 3, watchID: 7, startsWatch: true}).append(nil, &call{args: toWords("WATCH k")}))
	f.Add((&entry{resp3: true, queued: []call{{args: toWords("INCR k")}, {args: toWords("QUIT")}}}).append(nil, &call{args: toWords("EXEC")}))
	f.Add((&entry{}).append(nil, &call{args: toWords("RL.SLIDING k 5 1m")}))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		fx := newFixture(t, func(c *Config) { c.Host = noHost{} })
		account, handler := fx.memory.NewAccount(nil), &jobHandler{service: fx.Service}
		defer handler.Close()
		received, err := handler.Decode(encoded, account)
		require.NoError(t, err)
		received.Run(fx.config.Keyspace.(*keyspace.Local).NewSite())
		require.NotContains(t, fx.log.String(), "panicked")

		sender := &job{request: encoded}
		require.Equal(t, len(encoded) == 0, sender.ReadResponse(received.AppendResponse(nil)) != nil)
		_ = sender.ReadResponse(encoded) // it may refuse them, and must not panic
	})
}

type noHost struct{}

func (noHost) Persist() error { return nil }

func (noHost) Info(*acl.User, *engine.Tx, [][]byte) []byte { return nil }
func (noHost) Settings() map[string]string                 { return nil }
func (noHost) Backup() (<-chan error, error)               { return nil, errors.ErrUnsupported }
func (noHost) LastBackup() time.Time                       { return time.Time{} }

// threeShards is a local keyspace that passes for a cluster, whose shards all have the same keys.
type threeShards struct{ keyspace.Keyspace }

func (threeShards) Shards() (int, error) { return 3, nil }

func TestAMergedReplyIsWholeThoughMemoryIsShort(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.Keyspace = threeShards{c.Keyspace} })
	f.memory = budget.NewPool(func() int64 { return budget.SmallBytes })
	c := f.connect()
	for i := range 10 {
		c.do("RL.FIXED " + strings.Repeat(string(rune('a'+i)), 500) + " 0 1m")
	}
	assert.Len(t, strings.Fields(c.do("RL.TOP 30")[0]), 1+3*30)
}
