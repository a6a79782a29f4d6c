package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/cluster"
	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/rules"
	"rlserver/server"
)

const secret = "only for tests, and long enough"

// A fixture is nodes in this process, on a network that the test can cut.
type fixture struct {
	t      *testing.T
	shards int
	nodes  []*node
	log    io.Writer

	mu    sync.Mutex
	cut   map[string]bool // by peer address: nodes that reach nobody
	conns []*cuttable
}

type node struct {
	*cluster.Node
	f                  *fixture
	dir, addr, clients string
	listen             string // where it accepts peers, if addr is only a name
	secret             string
	peers              []string
	clock              *enginetest.Clock
	memory             int64
	rules              *rules.File
	tlsClients         string // is announced, and left to the test to serve
	service            *service.Service
	server             *server.Server // nil while it is stopped
}

// newFixture starts three nodes, after each setUp has had a look at them.
func newFixture(t *testing.T, shards int, setUp ...func(i int, n *node)) *fixture {
	t.Helper()
	t.Parallel() // these tests mostly wait for elections
	f := &fixture{t: t, shards: shards, log: logShownOnFailure(t), cut: make(map[string]bool)}
	for range cluster.Copies {
		f.newNode()
	}
	for i, n := range f.nodes {
		for _, change := range setUp {
			change(i, n)
		}
	}
	for _, n := range f.nodes {
		n.peers = f.addrs()
		n.start()
	}
	return f
}

// logShownOnFailure returns a log that is printed after a test's failures, so that it does not bury them.
func logShownOnFailure(t *testing.T) io.Writer {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, file.Close())
		if t.Failed() {
			text, err := os.ReadFile(file.Name())
			require.NoError(t, err)
			t.Logf("the nodes logged:\n%s", text)
		}
	})
	return file
}

func (f *fixture) addrs() (addrs []string) {
	for _, n := range f.nodes {
		addrs = append(addrs, n.addr)
	}
	return addrs
}

func (f *fixture) newNode() *node {
	n := &node{
		f: f, dir: f.t.TempDir(), secret: secret, peers: f.addrs(), clock: new(enginetest.Clock),
		addr: "127.0.0.1:" + resptest.FreePort(f.t), clients: "127.0.0.1:" + resptest.FreePort(f.t),
	}
	f.t.Cleanup(n.kill)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = append(f.nodes, n)
	return n
}

func (n *node) open() (*cluster.Node, error) {
	peers, err := net.Listen("tcp", cmp.Or(n.listen, n.addr))
	require.NoError(n.f.t, err)
	return cluster.Open(cluster.Config{
		Dir: n.dir, Addr: n.addr, Listener: peers, Peers: n.peers, Secret: n.secret, Shards: n.f.shards, Announce: n.clients, AnnounceTLS: n.tlsClients,
		Engine: engine.Options{Clock: n.clock, Memory: engine.NewMemory(n.memory)}, Logger: n.logger(), Dial: n.dialPeer,
	})
}

func (n *node) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(n.f.log, nil)).With("on", n.addr)
}

func (n *node) start() {
	n.f.t.Helper()
	var err error
	n.Node, err = n.open()
	require.NoError(n.f.t, err)
	clients, err := net.Listen("tcp", n.clients)
	require.NoError(n.f.t, err)
	timekeeper := engine.New(engine.Options{Clock: n.clock})
	n.f.t.Cleanup(timekeeper.Close)
	n.service = service.New(timekeeper, service.Config{Cluster: n.Node, Rules: n.rules, Logger: n.logger()})
	srv := server.New(n.service, server.Config{})
	go srv.Serve(clients, nil)
	n.f.mu.Lock()
	defer n.f.mu.Unlock()
	n.server = srv
}

// kill stops a node without a word to anyone.
func (n *node) kill() {
	if n.server != nil {
		n.f.isolate(n)
		n.shutDown(0)
		n.f.rejoin(n)
	}
}

// stop is what SIGTERM does.
func (n *node) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), resptest.Patience)
	defer cancel()
	require.NoError(n.f.t, n.Leave(ctx))
	n.shutDown(resptest.Patience)
}

func (n *node) shutDown(forClients time.Duration) {
	n.f.mu.Lock()
	srv := n.server
	n.server = nil
	n.f.mu.Unlock()
	brief, cancelBrief := context.WithTimeout(context.Background(), forClients)
	defer cancelBrief()
	_ = srv.Shutdown(brief) // it may cut clients off
	ctx, cancel := context.WithTimeout(context.Background(), resptest.Patience)
	defer cancel()
	if err := n.Close(ctx); err != nil {
		_ = pprof.Lookup("goroutine").WriteTo(n.f.t.Output(), 1)
		require.NoError(n.f.t, err)
	}
}

func (n *node) wipe() {
	n.kill()
	require.NoError(n.f.t, os.RemoveAll(n.dir))
}

func (n *node) dial() *resptest.Client { return resptest.Dial(n.f.t, "tcp", n.clients) }

func (f *fixture) running() []*node {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.nodes), func(n *node) bool { return n.server == nil })
}

func (f *fixture) clientAddrs() (addrs []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.nodes {
		addrs = append(addrs, n.clients)
	}
	return addrs
}

func (f *fixture) eventually(ok func() bool, what string) {
	f.t.Helper()
	require.Eventually(f.t, ok, resptest.Patience, 10*time.Millisecond, what)
}

// leader waits for a running node that is not cut off to lead the first shard.
func (f *fixture) leader() (leader *node) {
	f.t.Helper()
	f.eventually(func() bool {
		for _, n := range f.running() {
			if shards := n.Shards(); shards != nil && !f.isCut(n.addr) && shards[0].Run(func() {}) != nil {
				leader = n
			}
		}
		return leader != nil
	}, "there is no leader")
	return leader
}

// makeLeader transfers the leadership of the first shard to a node.
func (f *fixture) makeLeader(n *node) {
	f.t.Helper()
	f.settle()
	f.eventually(func() bool {
		leader := f.leader()
		if leader != n {
			leader.Shards()[0].TryToTransfer(n.addr)
		}
		return leader == n
	}, "leadership is not transferred")
}

func (f *fixture) follower() *node {
	leader := f.leader()
	return slices.DeleteFunc(f.running(), func(n *node) bool { return n == leader })[0]
}

// settle waits until every running node sees every shard with three copies that are up to date,
// and the leaders spread. What only a leader keeps, such as a scan, is lost when one moves.
func (f *fixture) settle() {
	f.t.Helper()
	f.eventually(func() bool {
		return !slices.ContainsFunc(f.running(), func(n *node) bool {
			view := n.View()
			return view.Moving || n.Balancing() || view.Problem != "" || slices.ContainsFunc(view.Shards, func(s slotmap.ShardView) bool {
				return slices.ContainsFunc(s.Copies, func(c slotmap.CopyView) bool { return !c.Up || c.Lag > 100 || c.Applied == 0 })
			})
		})
	}, "the cluster does not settle")
}

// A cuttable is a connection between two nodes. Once it has been cut it swallows
// what is written, as a network does, and it is closed when the cut is mended.
type cuttable struct {
	*net.TCPConn // so that cluster.Broken can look at its socket

	f        *fixture
	from, to string
}

func (c *cuttable) Write(p []byte) (int, error) {
	if c.f.isCut(c.from) || c.f.isCut(c.to) {
		return len(p), nil
	}
	return c.TCPConn.Write(p)
}

func (c *cuttable) Read(p []byte) (int, error) {
	for {
		if n, err := c.TCPConn.Read(p); err != nil || !c.f.isCut(c.from) && !c.f.isCut(c.to) {
			return n, err
		}
	}
}

func (n *node) dialPeer(ctx context.Context, network, addr string) (net.Conn, error) {
	if n.f.isCut(n.addr) || n.f.isCut(addr) {
		return nil, errors.New("no route to host")
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, n.f.resolve(addr))
	if err != nil {
		return nil, err
	}
	c := &cuttable{conn.(*net.TCPConn), n.f, n.addr, addr}
	n.f.mu.Lock()
	defer n.f.mu.Unlock()
	n.f.conns = append(n.f.conns, c)
	return c, nil
}

// resolve returns where the node with a peer address listens.
func (f *fixture) resolve(addr string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.nodes {
		if n.listen != "" && n.addr == addr {
			return n.listen
		}
	}
	return addr
}

func (f *fixture) isCut(addr string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cut[addr]
}

func (f *fixture) isolate(n *node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cut[n.addr] = true
}

func (f *fixture) rejoin(n *node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conns = slices.DeleteFunc(f.conns, func(c *cuttable) bool {
		return (c.from == n.addr || c.to == n.addr) && c.Close() == nil
	})
	delete(f.cut, n.addr)
}

// do sends a command until the cluster gives a reply that is not about itself.
func (f *fixture) do(c *resptest.Client, line string) (reply string) {
	f.t.Helper()
	f.eventually(func() bool {
		reply = c.Do(line)
		return len(reply) < 12 || reply[:12] != "-CLUSTERDOWN"
	}, line)
	return reply
}

// write sends a command that may safely run twice, until its outcome is known, and requires that
// it succeeds. It is for loading a cluster, during which a busy machine may cause an election.
func (f *fixture) write(c *resptest.Client, words ...string) {
	f.t.Helper()
	var reply resptest.Reply
	f.eventually(func() bool {
		reply = c.Call(words...)
		return !strings.HasPrefix(reply.Text, "CLUSTERDOWN") && !strings.HasPrefix(reply.Text, "UNCERTAIN")
	}, "no "+words[0]+" is confirmed")
	require.NotEqual(f.t, byte('-'), reply.Kind, reply.Text)
}
