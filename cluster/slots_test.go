package cluster_test

import (
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/slotmap"
	"rlserver/internal/resptest"
)

func TestAClientIsToldThePortsOfItsOwnKind(t *testing.T) {
	cert := resptest.NewCertificate(t)
	var secure []string
	f := newFixture(t, 1, func(_ int, n *node) {
		n.tlsClients = "127.0.0.1:" + resptest.FreePort(t)
		secure = append(secure, n.tlsClients)
	})
	for _, n := range f.nodes {
		l, err := net.Listen("tcp", n.tlsClients)
		require.NoError(t, err)
		go n.server.Serve(l, &tls.Config{Certificates: []tls.Certificate{cert.Pair}, MinVersion: tls.VersionTLS12})
	}
	f.settle()
	for _, kind := range []struct {
		addrs []string
		tls   *tls.Config
	}{{f.clientAddrs(), nil}, {secure, &tls.Config{RootCAs: cert.Pool, MinVersion: tls.VersionTLS12}}} {
		stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: kind.addrs[:1], TLSConfig: kind.tls})
		t.Cleanup(func() { _ = stock.Close() })
		require.NoError(t, stock.Do(t.Context(), "RL.FIXED", "k", 5, "1m").Err())

		slots, err := stock.ClusterSlots(t.Context()).Result() //nolint:staticcheck // cluster clients still send it
		require.NoError(t, err)
		shards, err := stock.ClusterShards(t.Context()).Result()
		require.NoError(t, err)
		var inSlots, inShards []string
		for _, n := range slots[0].Nodes {
			inSlots = append(inSlots, n.Addr)
		}
		for _, n := range shards[0].Nodes {
			inShards = append(inShards, net.JoinHostPort(n.IP, strconv.FormatInt(n.Port, 10)))
			assert.Contains(t, secure, net.JoinHostPort(n.IP, strconv.FormatInt(n.TLSPort, 10)))
		}
		assert.ElementsMatch(t, kind.addrs, inSlots)
		assert.ElementsMatch(t, kind.addrs, inShards)
		for _, addr := range kind.addrs {
			assert.Contains(t, stock.ClusterNodes(t.Context()).Val(), " "+addr+"@")
		}
	}

	c := f.follower().dial()
	require.Equal(t, "+OK", c.Do("MULTI"))
	assert.Regexp(t, "^-ERR ", c.Do("CLUSTER NODES"), "a transaction runs where there is no client to ask")
}

func TestAFollowerThatIsCutOffClaimsNoSlots(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	alone := f.follower()
	f.isolate(alone)
	f.eventually(func() bool {
		return !slices.ContainsFunc(alone.View().Shards, func(s slotmap.ShardView) bool { return s.Led() })
	}, "it still sees a leader")
	c := alone.dial()
	assert.NotContains(t, c.Do("CLUSTER NODES"), "0-16383")
	assert.NotContains(t, c.Do("CLUSTER SHARDS"), "master")
	assert.Regexp(t, "^-CLUSTERDOWN ", c.Do("CLUSTER SLOTS"))

	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{alone.clients, f.leader().clients}})
	defer stock.Close()
	for range 3 {
		require.NoError(t, stock.Do(t.Context(), "RL.FIXED", "k", 5, "1m").Err())
		stock.ReloadState(t.Context())
	}
}
