package forward

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/resptest"
	"rlserver/internal/wire"
)

// A fixture is a cluster in this process, whose jobs only note that they ran.
type fixture struct {
	tb    testing.TB
	hosts []*host

	mu  sync.Mutex
	ran []string // the names of the jobs, in order
	// during is called while a job runs, if it is set.
	during atomic.Pointer[func()]
}

// A host is a node's Keyspace, with a hold on the connections that it serves.
type host struct {
	*Keyspace
	fixture *fixture

	served        []net.Conn // guarded by fixture.mu
	closedHandler atomic.Int32
	refusesDials  atomic.Bool
	refusedDials  atomic.Int32
}

const memoryBytes = 64 << 20

func newFixture(tb testing.TB, shards int) *fixture {
	tb.Helper()
	f := &fixture{tb: tb}
	var addrs []string
	var listeners []net.Listener
	for range cluster.Copies {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(tb, err)
		listeners, addrs = append(listeners, l), append(addrs, l.Addr().String())
	}
	for i, l := range listeners {
		h := &host{fixture: f}
		node, err := cluster.Open(cluster.Config{
			Dir: tb.TempDir(), Addr: addrs[i], Listener: l, Peers: addrs, Secret: "only for tests", Shards: shards,
			Logger: slog.New(slog.DiscardHandler), Dial: h.dial,
		})
		require.NoError(tb, err)
		tb.Cleanup(func() { assert.NoError(tb, node.Close(context.Background())) })
		h.Keyspace = New(node, nil, budget.NewPool(func() int64 { return memoryBytes }))
		h.Handle(keyspace.Commands, func() keyspace.Handler { return h })
		node.Start(h)
		f.hosts = append(f.hosts, h)
	}
	f.eventually(func() bool {
		return !slices.ContainsFunc(f.hosts, func(h *host) bool { return h.node.Ready() != nil })
	}, "the cluster does not form")
	return f
}

func (f *fixture) eventually(ok func() bool, what string) {
	f.tb.Helper()
	require.Eventually(f.tb, ok, resptest.Patience, time.Millisecond, what)
}

// ends returns the leader of the first shard, and a follower that has a link to it.
func (f *fixture) ends() (leader, follower *host) {
	f.tb.Helper()
	f.eventually(func() bool {
		for i, h := range f.hosts {
			if h.node.Shards()[0].Run(func() {}) != nil {
				leader, follower = h, f.hosts[(i+1)%len(f.hosts)]
			}
		}
		return leader != nil
	}, "there is no leader")
	require.NoError(f.tb, follower.do(f.newJob("first", 0)))
	return leader, follower
}

func (f *fixture) timesRun(name string) (times int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, ran := range f.ran {
		if ran == name {
			times++
		}
	}
	return times
}

func (h *host) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if h.refusesDials.Load() {
		h.refusedDials.Add(1)
		return nil, net.ErrClosed
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

func (h *host) ServeForwarded(conn net.Conn) {
	h.fixture.mu.Lock()
	h.served = append(h.served, conn)
	h.fixture.mu.Unlock()
	h.Keyspace.ServeForwarded(conn)
}

// accepted returns every connection that has been made to the host for forwarding.
func (h *host) accepted() []net.Conn {
	h.fixture.mu.Lock()
	defer h.fixture.mu.Unlock()
	return slices.Clone(h.served)
}

func (h *host) breakLinks() {
	for _, conn := range h.accepted() {
		_ = conn.Close()
	}
}

// leads counts the shards that the host leads.
func (h *host) leads() (shards int) {
	for _, shard := range h.node.Shards() {
		if shard.Run(func() {}) != nil {
			shards++
		}
	}
	return shards
}

func (h *host) linkCount() int {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.links)
}

// do runs a job on the first shard.
func (h *host) do(j *testJob) error {
	tasks := []keyspace.Task{{Job: j}}
	h.doAll(tasks)
	return tasks[0].Err
}

func (h *host) doAll(tasks []keyspace.Task) {
	memory := h.memory.NewAccount(func() {}).NewClaim()
	defer memory.Set(0)
	h.Do(tasks, &memory)
}

// A testJob's reply is its name, and then some padding.
type testJob struct {
	fixture *fixture
	name    string
	padding int
	reply   []byte
}

const maxPadding = 1 << 20

func (f *fixture) newJob(name string, padding int) *testJob {
	return &testJob{fixture: f, name: name, padding: padding}
}

func (j *testJob) Run(*keyspace.Site) func() {
	f := j.fixture
	f.mu.Lock()
	f.ran = append(f.ran, j.name)
	f.mu.Unlock()
	if during := f.during.Load(); during != nil {
		(*during)()
	}
	j.reply = append([]byte(j.name), bytes.Repeat([]byte{'.'}, j.padding)...)
	return nil
}

func (j *testJob) Size() int                      { return len(j.name) }
func (*testJob) Kind() keyspace.Kind              { return keyspace.Commands }
func (j *testJob) AppendResponse(b []byte) []byte { return append(b, j.reply...) }
func (*testJob) Release()                         {}

func (j *testJob) AppendRequest(b []byte) []byte {
	return binary.AppendUvarint(wire.AppendBytes(b, j.name), uint64(j.padding))
}

func (j *testJob) ReadResponse(b []byte) error {
	j.reply = slices.Clone(b)
	return nil
}

// Decode and Close implement keyspace.Handler.
func (h *host) Decode(request []byte, _ *budget.Account) (keyspace.Received, error) {
	in := wire.NewReader(request)
	j := h.fixture.newJob(string(in.Bytes()), in.Below(maxPadding+1))
	return j, in.Err()
}

func (h *host) Close() { h.closedHandler.Add(1) }
