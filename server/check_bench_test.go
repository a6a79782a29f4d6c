package server

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

const benchRules = `[plans]
	pro = "sliding 100000 60s"
	[rules]
	"user:*" = "sliding 100000 60s"
	"key:*"  = ["bucket 100k/s", "1000000k/month", "1000000k/minute of tokens", "lease 50 2m"]
	"team:*" = ["1000000k/minute", "1000000k/minute of tokens", "1000000000k/month of microusd"]
	"org:*"  = ["1000000k/minute of tokens", "1000000000k/month of microusd", "lease 500 2m"]`

// BenchmarkCheck is BenchmarkBatch for what rules add. All but "gateway", in which an
// operation is two commands, use a million keys. Those are all on a plan.
func BenchmarkCheck(b *testing.B) {
	const keys = 1_000_000
	for name, line := range map[string]func() string{
		"direct":   func() string { return fmt.Sprintf("RL.SLIDING user:%07d 100000 60s", rand.IntN(keys)) },
		"assigned": func() string { return fmt.Sprintf("RL.CHECK user:%07d", rand.IntN(keys)) },
		"gateway": func() string {
			key := rand.IntN(10_000)
			call := fmt.Sprintf("key:%d AND team:%d AND org:%d ID %013d COST tokens", key, key/10, key/100, rand.Int64N(1e13))
			return "RL.CHECK " + call + " 8000;RL.FINISH " + call + " 2100 COST microusd 6300"
		},
	} {
		b.Run(name, func(b *testing.B) {
			e := engine.New(engine.Options{})
			defer e.Close()
			c := newOffline(New(service.New(e, service.Config{Rules: openRules(b, benchRules)}), Config{}))
			for i := 0; name != "gateway" && i < keys; i++ {
				require.NoError(b, c.feed([]byte(resptest.Encode("RL.ASSIGN", fmt.Sprintf("user:%07d", i), "pro"))))
			}
			batches := make([][]byte, b.N/batchSize)
			for i := range len(batches) * batchSize {
				for command := range strings.SplitSeq(line(), ";") {
					batches[i/batchSize] = append(batches[i/batchSize], resptest.Encode(strings.Fields(command)...)...)
				}
			}
			b.ReportAllocs()
			b.ResetTimer()
			for _, batch := range batches {
				if err := c.feed(batch); err != nil || bytes.HasPrefix(c.replies, []byte("-")) {
					b.Fatalf("%v: %s", err, c.replies)
				}
			}
		})
	}
}
