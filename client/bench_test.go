package client

import (
	"context"
	"strconv"
	"testing"
	"time"

	"rlserver/engine/limit"
)

func benchKeys() (keys []string) {
	for i := range 1 << 16 {
		keys = append(keys, "user"+strconv.Itoa(i))
	}
	return keys
}

func benchClient(b *testing.B) *Client {
	b.Helper()
	return newClient(b, Options{Rules: "[rules]\n'p:*' = 'fixed 1000000 1h'"})
}

func BenchmarkEmbedded(b *testing.B) {
	c, keys, ctx := benchClient(b), benchKeys(), context.Background()
	for name, l := range map[string]*Limiter{"limit": c.MustLimiter("p", Fixed(1_000_000, "1h")), "rule": c.MustRule("p")} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if d, err := l.Allow(ctx, keys[i%len(keys)]); !d.Allowed {
					b.Fatal(d, err)
				}
			}
		})
	}
}

// BenchmarkRecord is what the history adds to a call that a server admits with room to spare.
func BenchmarkRecord(b *testing.B) {
	l, h, keys := benchClient(b).MustLimiter("p", Fixed(1000, "1h")), newHistory(time.Now), benchKeys()
	d := limit.Decision{Allowed: true, Limit: 1000, Remaining: 999, ResetAtMs: time.Now().Add(time.Hour).UnixMilli()}
	for i := 0; b.Loop(); i++ {
		ch := chargeOf(l, keys[i%len(keys)])
		h.record(&ch, &d, true, 0)
	}
}
