package command

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/keyspace"
	"rlserver/internal/number"
	"rlserver/internal/resp"
)

func TestScriptsMayNotUseCommandsThatNeedEveryShard(t *testing.T) {
	c := newFixture(t).connect()
	for _, command := range []string{"KEYS *", "SCAN 0", "DBSIZE", "FLUSHDB", "FLUSHALL", "RL.TOP"} {
		host := scriptHost{ctx: &Context{user: c.session.ctx.user}}
		var out resp.Writer
		host.ctx.open(c.session.service, &keyspace.Site{Shards: 3}, &out)
		require.NoError(t, host.Call(bytes.Fields([]byte(command)), &out))
		assert.Regexp(t, "^-ERR a script runs on one shard, and '.*' needs all 3", string(out.Bytes()), command)
	}
	assert.Equal(t, []string{"*0"}, c.do("EVAL return(redis.call('KEYS','*')) 0"), "on one shard")
}

// BenchmarkScripts times the baseline scripts, with no socket and no parsing.
func BenchmarkScripts(b *testing.B) {
	for _, name := range []string{"sliding", "counter", "fixed"} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, func(config *Config) { // with a clock that stands still, counter.lua would start twice
				config.Clock = engine.New(engine.Options{})
				config.Keyspace = keyspace.NewLocal(config.Clock, nil, config.Broker)
			})
			defer f.config.Clock.Close()
			c := f.connect()
			source, err := os.ReadFile("../../bench/baseline/" + name + ".lua")
			require.NoError(b, err)
			s, err := f.scripts.Get(source)
			require.NoError(b, err)
			args := bytes.Fields(fmt.Appendf(nil, "EVALSHA %s 1 key 100 60000 member", s.SHA))
			args[3], args[6] = make([]byte, 0, 32), make([]byte, 0, 32)
			b.ReportAllocs()
			for i := int64(0); b.Loop(); i++ {
				if i%1e6 == 0 { // before any key reaches its limit
					c.do("FLUSHALL")
				}
				args[3], args[6] = number.AppendInt(args[3][:0], 1e12+i%1e5), number.AppendInt(args[6][:0], 1e9+i)
				c.session.Add(args)
				err := errors.Join(c.session.Run(f.config.Clock.Now()), c.session.Flush())
				if err != nil || !bytes.HasPrefix(c.received, []byte("*5\r\n:1\r\n")) {
					b.Fatalf("%v: %s", err, c.received)
				}
				c.received = c.received[:0]
			}
		})
	}
}
