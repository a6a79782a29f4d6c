package server

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/rules"
)

// BenchmarkBatch times a request from its bytes to those of its reply: all that
// the server does for it outside the kernel. It is also what "make pgo" profiles.
func BenchmarkBatch(b *testing.B) {
	for name, commands := range map[string]string{
		"sliding": "RL.SLIDING $key 100 60s",
		"counter": "RL.COUNTER $key 100 60s",
		"fixed":   "RL.FIXED $key 100 60s",
		"bucket":  "RL.BUCKET $key 100 60s",
		"cost":    "RL.SLIDING $key 100000 60s COST $cost",
		"token":   "RL.SLIDING $key 100 60s ID $n",
		"mixed":   "$any",
		"check":   "RL.CHECK $key",
		"all":     "RL.ALL a$key SLIDING 100 60s AND b$key FIXED 100 60s AND c$key COUNTER 100 60s",
		"gateway": "RL.CHECK $payers ID $n COST tokens 8000;RL.FINISH $payers ID $n COST tokens 2100 COST microusd 6300",
		"multi":   "MULTI;ZREMRANGEBYSCORE $key 0 0;ZADD $key $n $n;ZCARD $key;PEXPIRE $key 60000;EXEC",
		"script":  "EVALSHA $sliding 1 $key 100 60000 $n;EVALSHA $counter 1 c$key 100 60000",
	} {
		b.Run(name, func(b *testing.B) {
			e := engine.New(engine.Options{})
			defer e.Close()
			c, tx := newOffline(New(service.New(e, service.Config{Rules: manyRules(b)}), Config{})), e.NewTx()
			batches := makeBatches(b, c, commands)
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N / batchSize {
				if i%(8*len(batches)) == 0 { // before any key reaches its limit
					tx.Run(engine.AllLocks, e.Now(), tx.FlushAll)
				}
				if strings.Contains(commands, " ID ") && i%len(batches) == 0 {
					b.StopTimer()
					changeTokens(batches)
					b.StartTimer()
				}
				if err := c.feed(batches[i%len(batches)]); err != nil || bytes.HasPrefix(c.replies, []byte("-")) {
					b.Fatalf("%v: %s", err, c.replies)
				}
			}
		})
	}
}

const batchSize = 64

// BenchmarkHotKey has every core decide on one key, in pipelines of 16.
func BenchmarkHotKey(b *testing.B) {
	const pipeline = 16
	e := engine.New(engine.Options{})
	defer e.Close()
	s := New(service.New(e, service.Config{}), Config{})
	batch := []byte(strings.Repeat(resptest.Encode("RL.SLIDING", "hot", "1000000000", "60s"), pipeline))
	b.RunParallel(func(pb *testing.PB) {
		c := newOffline(s)
		for i := 1; pb.Next(); i++ {
			if i%pipeline != 0 {
				continue
			}
			if err := c.feed(batch); err != nil || c.replies[0] != '*' {
				b.Errorf("%v: %s", err, c.replies)
				return
			}
		}
	})
}

// changeTokens changes the first byte of every token, so that none is sent again.
func changeTokens(batches [][]byte) {
	for _, rest := range batches {
		for found := true; found; {
			if _, rest, found = bytes.Cut(rest, []byte("ID\r\n$13\r\n")); found {
				rest[0]++
			}
		}
	}
}

func manyRules(b *testing.B) *rules.File {
	b.Helper()
	text, path := []byte("[rules]\n"), filepath.Join(b.TempDir(), "rules.toml")
	for i := range 10_000 {
		text = fmt.Appendf(text, "'key:%09d*' = 'sliding 100 60s'\n", i)
	}
	for _, payer := range []string{"user", "team", "org"} {
		text = fmt.Appendf(text, "'%s:*' = ['bucket 1000000 1d', 'bucket 1000000000 1m of tokens', 'fixed 1000000000000 30d of microusd', 'lease 100 2m']\n", payer)
	}
	require.NoError(b, os.WriteFile(path, text, 0o600))
	file, err := rules.Open(path)
	require.NoError(b, err)
	return file
}

// anyDecision returns one of an application's few limits, on one of its keys.
func anyDecision() string {
	limits := [...]string{
		"RL.SLIDING login:%d 100 15m", "RL.FIXED quota:organisation:%08d 100000 1d", "RL.COUNTER ip:198.51.%d 600 1m",
		"RL.BUCKET api:key:%032x 50 1s BURST 100", "RL.SLIDING u:%d 1000 1h", "rl.fixed export:%d 200 3600",
	}
	return fmt.Sprintf(limits[rand.IntN(len(limits))], rand.IntN(100_000/len(limits)))
}

// makeBatches returns pipelines of commands on 100,000 random keys.
func makeBatches(b *testing.B, c *offline, commands string) [][]byte {
	b.Helper()
	values := map[string]string{}
	for _, name := range []string{"sliding", "counter"} {
		source, err := os.ReadFile("../bench/baseline/" + name + ".lua")
		require.NoError(b, err)
		require.NoError(b, c.feed([]byte(resptest.Encode("SCRIPT", "LOAD", string(source)))))
		values[name] = strings.Fields(string(c.replies))[1]
	}
	batches := make([][]byte, 2048)
	for i := range len(batches) * batchSize {
		values["key"], values["n"] = fmt.Sprintf("key:%010d", rand.IntN(100_000)), strconv.Itoa(1e12+i)
		user := rand.IntN(100_000)
		values["payers"] = fmt.Sprintf("user:%d AND team:%d AND org:%d", user, user%1000, user%100)
		values["cost"], values["any"] = strconv.Itoa(1+rand.IntN(900)), anyDecision()
		for command := range strings.SplitSeq(os.Expand(commands, func(name string) string { return values[name] }), ";") {
			batches[i/batchSize] = append(batches[i/batchSize], resptest.Encode(strings.Fields(command)...)...)
		}
	}
	return batches
}
