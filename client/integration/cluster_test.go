//go:build unix

package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
)

// startCluster starts three nodes with two shards, and returns a URL that names all.
func startCluster(t *testing.T, program string, flags ...string) (nodes []*process, url string) {
	t.Helper()
	var peers, addrs []string
	for range 3 {
		peers = append(peers, "127.0.0.1:"+resptest.FreePort(t))
	}
	for _, peer := range peers {
		p := &process{t: t, program: program, port: resptest.FreePort(t), flags: append([]string{
			"--dir", t.TempDir(), "--cluster-addr", peer, "--cluster-peers", strings.Join(peers, ","),
			"--cluster-secret", "a secret for this test", "--cluster-shards", "2",
		}, flags...)}
		p.start()
		nodes, addrs = append(nodes, p), append(addrs, p.addr())
	}
	return nodes, "redis://" + strings.Join(addrs, ",")
}

func TestRealCluster(t *testing.T) {
	nodes, url := startCluster(t, buildServer(t))

	patient := newClient(t, client.Options{URL: url})
	user, org := patient.MustLimiter("user", client.Sliding(5, "1h")), patient.MustLimiter("org", client.Sliding(5, "1h"))
	served(t, org, "{acme}")
	for _, name := range []string{"ada", "bob", "eve", "max", "zoe", "one too many"} { // on both shards
		v := allowAll(t, patient, user.On(name), org.On("acme"))
		require.NoError(t, v.Cause)
		assert.Equal(t, name != "one too many", v.Allowed)
	}
	assert.True(t, allowAll(t, patient, user.On(strings.Repeat("a", 999)+"{acme}"), org.On("{acme}")).Allowed)

	const limit = 1_000_000
	c := newClient(t, client.Options{URL: url, Timeout: 4 * brief})
	l := c.MustLimiter("p", client.Fixed(limit, "1h"))
	var sent, confirmed int64
	// charge calls until the cluster has decided some more, and checks its count.
	charge := func() {
		deadline := time.Now().Add(3 * patience)
		for goal := confirmed + 20; confirmed < goal; time.Sleep(tick) {
			d := allow(t, l, "k")
			if sent++; !d.Degraded {
				confirmed++
				require.GreaterOrEqual(t, limit-d.Remaining, confirmed, "a charge was lost")
				require.LessOrEqual(t, limit-d.Remaining, sent, "a call was charged twice")
			}
			require.True(t, time.Now().Before(deadline), "no decisions: %v", d.Cause)
		}
	}
	// inUse finds the node that gets a command which the client has not sent before.
	inUse := func(command string, send func() error) *process {
		require.Eventually(t, func() bool { return send() == nil }, patience, tick)
		i := slices.IndexFunc(nodes, func(p *process) bool {
			return strings.Contains(p.Dial("tcp", p.addr()).Do("CLIENT LIST"), "cmd="+command)
		})
		require.GreaterOrEqual(t, i, 0)
		return nodes[i]
	}

	charge()
	paused := inUse("rl.reset", func() error { return l.Reset(t.Context(), "other") })
	paused.pause()
	charge()
	paused.signal(syscall.SIGCONT)
	charge()
	inUse("rl.unban", func() error { return l.Unban(t.Context(), "other") }).kill()
	charge()
}
