package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/exportfile"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/internal/transfer"
	"rlserver/rules"
	"rlserver/server"
)

func transferClient(t *testing.T, addr string) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, ReadTimeout: resptest.Patience})
	t.Cleanup(func() { client.Close() })
	return client
}

// startSingleServer returns the address of a server that is in no cluster.
func startSingleServer(t *testing.T, clock *enginetest.Clock, file *rules.File) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	e := engine.New(engine.Options{Clock: clock})
	t.Cleanup(e.Close)
	srv := server.New(service.New(e, service.Config{Rules: file}), server.Config{})
	go srv.Serve(l, nil)
	t.Cleanup(func() { assert.NoError(t, srv.Shutdown(context.Background())) })
	return l.Addr().String()
}

func (f *fixture) moveKeys(from, to string) {
	f.t.Helper()
	var file bytes.Buffer
	source := transferClient(f.t, from)
	require.EventuallyWithT(f.t, func(t *assert.CollectT) { // a new cluster may still be moving its leaders
		file.Reset()
		_, err := transfer.Export(f.t.Context(), source, &file, func(_, _ int64) {})
		require.NoError(t, err)
	}, resptest.Patience, 1)
	_, err := transfer.Import(f.t.Context(), transferClient(f.t, to), &file, func(_, _ int64) {})
	require.NoError(f.t, err)
}

func TestKeysMoveThroughEveryShapeAndAnswerAsBefore(t *testing.T) {
	clock := new(enginetest.Clock)
	rulesPath := filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(rulesPath, []byte("[rules]\n'bot:*' = 'fixed 100 1h shared'\n"), 0o600))
	openRules := func() *rules.File {
		file, err := rules.Open(rulesPath)
		require.NoError(t, err)
		return file
	}
	setUp := func(_ int, n *node) { n.clock, n.rules = clock, openRules() }
	five := newFixture(t, 5, setUp)
	two := &fixture{t: t, shards: 2, log: logShownOnFailure(t), cut: make(map[string]bool)}
	for range five.nodes {
		setUp(0, two.newNode())
	}
	for _, n := range two.nodes {
		n.peers = two.addrs()
		n.start()
	}
	first, last := startSingleServer(t, clock, openRules()), startSingleServer(t, clock, openRules())
	before, after := resptest.Dial(t, "tcp", first), resptest.Dial(t, "tcp", last)
	stream := resptest.NewStream(16)
	for range 4000 {
		step := stream.Next()
		clock.Advance(step.Wait)
		before.Play(step)
	}
	before.Do("RL.CHECK bot:a COST 90")
	large := strings.Repeat("0123456789", 300_000)
	before.Call("SET", "large", large)
	sha := before.Call("SCRIPT", "LOAD", "return 42").Text

	five.settle()
	two.settle()
	five.moveKeys(first, five.nodes[0].clients)
	c := five.nodes[1].dial()
	for key := range 30 {
		assert.Equal(t, "42", five.do(c, fmt.Sprint("EVALSHA ", sha, " 1 ", key)), "every shard has the script")
	}
	assert.Equal(t, before.Do("RL.INFO long"), five.do(c, "RL.INFO long"))
	assert.Regexp(t, `^\[1 100 9 `, five.do(c, "RL.CHECK bot:b"), "a rule's shared count is on the right shard")
	before.Do("RL.CHECK bot:b")
	five.moveKeys(five.nodes[1].clients, two.nodes[0].clients)
	two.moveKeys(two.nodes[2].clients, last)

	assert.Zero(t, strings.Compare(large, after.Call("GET", "large").Text))
	for range 4000 {
		step := stream.Next()
		clock.Advance(step.Wait)
		require.Equal(t, before.Play(step), after.Play(step), step)
	}
}

func TestAChangeOfLeaderEndsAScanAndAnExportButNotAnImport(t *testing.T) {
	f := newFixture(t, 1)
	f.settle()
	c := f.nodes[0].dial()
	for i := range 20 {
		f.write(c, "SET", fmt.Sprint(i), strings.Repeat("x", 50_000))
	}
	cursor := c.Call("SCAN", "0", "COUNT", "1").Items[0].Text

	changeLeaderOnce := func() transfer.Progress {
		var once sync.Once
		return func(_, _ int64) { once.Do(func() { f.makeLeader(f.follower()) }) }
	}
	var file bytes.Buffer
	client := transferClient(t, f.nodes[0].clients)
	changeLeader := changeLeaderOnce()
	_, err := transfer.Export(t.Context(), client, &file, func(done, total int64) {
		if done > 0 {
			changeLeader(done, total)
		}
	})
	require.ErrorContains(t, err, "changed leader")
	require.ErrorIs(t, exportfile.Check(&file), exportfile.ErrCut)
	assert.Contains(t, f.do(c, "SCAN "+cursor), "-ERR invalid cursor")

	file.Reset()
	keys, err := transfer.Export(t.Context(), client, &file, func(_, _ int64) {})
	require.NoError(t, err)
	assert.Equal(t, int64(20), keys)

	require.Equal(t, "+OK", f.do(c, "FLUSHALL"))
	_, err = transfer.Import(t.Context(), client, &file, changeLeaderOnce())
	require.NoError(t, err)
	assert.Equal(t, "20", f.do(c, "DBSIZE"))
}
