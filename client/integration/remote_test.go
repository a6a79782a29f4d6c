package integration

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/client"
	"rlserver/internal/resptest"
)

func TestCallMovesOnOnlyIfItDidNotRun(t *testing.T) {
	for reply, want := range map[string]struct {
		degraded      bool
		first, second int64 // how many of three calls each node gets
	}{
		"-CLUSTERDOWN no leader\r\n":             {false, 1, 3},
		"-ERR max number of clients reached\r\n": {false, 1, 3},
		"-UNCERTAIN it may have run\r\n":         {true, 1, 2},
		hangUp:                                   {true, 1, 2},
		"-OOM the leader is full\r\n":            {true, 3, 0},
	} {
		var first, second atomic.Int64
		l := newClient(t, client.Options{URLs: []string{
			"redis://" + startFake(t, func([]string) string { first.Add(1); return reply }),
			"redis://" + startFake(t, func([]string) string { second.Add(1); return admitted }),
		}}).MustLimiter("p", client.Sliding(5, "1m"))
		assert.Equal(t, want.degraded, allow(t, l, "k").Degraded, reply)
		allow(t, l, "k")
		allow(t, l, "k")
		assert.Equal(t, want.first, first.Load(), reply)
		assert.Equal(t, want.second, second.Load(), reply)
	}
}

func TestNodeThatIsDownCostsNoDecision(t *testing.T) {
	url := "redis://127.0.0.1:" + resptest.FreePort(t) + "," + startFake(t, func([]string) string { return admitted })
	assert.NoError(t, allow(t, newClient(t, client.Options{URL: url}).MustLimiter("p", client.Sliding(5, "1m")), "k").Cause)
	assert.NoError(t, newClient(t, client.Options{URL: url}).Ping(t.Context()))
}
