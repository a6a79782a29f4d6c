package interop

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const clusterSecret = "--cluster-secret=only-for-these-tests"

// A cluster is real processes. Its methods are for the test's own goroutine.
type cluster struct {
	t      *testing.T
	shards int
	nodes  []*node
	peers  string // the founders' addresses

	patience            time.Duration // of await, if it is more than usual
	program, secretFlag string
	password            string // for clients, if the nodes have one
}

// A node keeps its addresses and its directory from one process to the next.
type node struct {
	server
	machine
	cluster                 *cluster
	peerAddr, httpAddr, dir string
	secretFlag              string
	flags                   []string // any others
	up                      bool
}

// A machine is where a node runs: its address, and the words that run a program there.
type machine struct {
	ip    string
	enter []string
}

var thisMachine = machine{ip: loopback}

// startCluster founds one on three machines, or on this one if none is given.
func startCluster(t *testing.T, shards int, machines ...machine) *cluster {
	t.Helper()
	c := newCluster(t, shards, machines...)
	c.start()
	return c
}

// newCluster is startCluster, but its nodes have yet to be started.
func newCluster(t *testing.T, shards int, machines ...machine) *cluster {
	t.Helper()
	if machines == nil {
		machines = slices.Repeat([]machine{thisMachine}, 3)
	}
	c := &cluster{t: t, shards: shards, program: rlserver, secretFlag: clusterSecret}
	var peers []string
	for _, m := range machines {
		peers = append(peers, c.add(m).peerAddr)
	}
	c.peers = strings.Join(peers, ",")
	return c
}

// single reports whether it has no shards, and so its one node is a single server.
func (c *cluster) single() bool { return c.shards == 0 }

func (c *cluster) start() {
	for _, n := range c.nodes {
		n.start()
	}
	c.settle()
}

// add returns a node that has yet to be started.
func (c *cluster) add(m machine) *node {
	n := &node{
		server: server{host: m.ip, port: resptest.FreePort(c.t)}, machine: m, cluster: c, dir: c.t.TempDir(), secretFlag: clusterSecret,
		peerAddr: net.JoinHostPort(m.ip, resptest.FreePort(c.t)), httpAddr: net.JoinHostPort(m.ip, resptest.FreePort(c.t)),
	}
	c.nodes = append(c.nodes, n)
	return n
}

func (n *node) start() {
	c := n.cluster
	command := []string{c.program, "--bind", n.ip, "--port", n.port, "--protected-mode", "no", "--http", n.httpAddr, "--dir", n.dir}
	if !c.single() {
		command = append(command, "--cluster-addr", n.peerAddr, "--cluster-peers", c.peers, "--cluster-shards", fmt.Sprint(c.shards), n.secretFlag)
	}
	n.launch(append(command, n.flags...)...)
}

// launch runs a command on the node's machine, and waits until it listens.
func (n *node) launch(command ...string) {
	t, words := n.cluster.t, slices.Concat(n.enter, command)
	p := resptest.Start(t, exec.CommandContext(t.Context(), words[0], words[1:]...))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the node at %s:\n%s", n.peerAddr, p.Log())
		}
	})
	n.Process, n.up = p, true
	n.dial().Conn.Close()
}

func (n *node) signal(s syscall.Signal) { require.NoError(n.cluster.t, n.Cmd.Process.Signal(s)) }

func (n *node) kill() {
	n.signal(syscall.SIGKILL)
	n.ExitCode()
	n.up = false
}

func (n *node) stop() {
	n.signal(syscall.SIGTERM)
	require.Zero(n.cluster.t, n.ExitCode())
	n.up = false
}

func (n *node) wipe() { require.NoError(n.cluster.t, os.RemoveAll(n.dir)) }

func (n *node) ready() bool { return n.passes("/readyz") }

func (n *node) passes(probe string) bool {
	request, err := http.NewRequestWithContext(n.cluster.t.Context(), http.MethodGet, "http://"+n.httpAddr+probe, nil)
	require.NoError(n.cluster.t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (n *node) call(words ...string) resptest.Reply {
	c := n.dial()
	defer c.Conn.Close()
	if password := n.cluster.password; password != "" {
		require.Equal(n.cluster.t, "+OK", c.Call("AUTH", password).String())
	}
	return c.Call(words...)
}

// leaders returns the peer address of each shard's leader, as the node sees it.
func (n *node) leaders() (addrs []string) {
	for _, match := range regexp.MustCompile(`,leader=([^,]+),`).FindAllStringSubmatch(n.call("INFO", "cluster").Text, -1) {
		addrs = append(addrs, match[1])
	}
	return addrs
}

func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(max(c.patience, resptest.Patience)); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// others returns the nodes that are up, but for some.
func (c *cluster) others(but ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.up || slices.Contains(but, n) })
}

// leader waits until a node, other than some, leads a shard by its own account.
func (c *cluster) leader(shard int, but ...*node) (leader *node) {
	c.t.Helper()
	c.await("a shard has a leader", func() bool {
		return slices.ContainsFunc(c.others(but...), func(n *node) bool {
			leader = n
			leaders := n.leaders()
			return len(leaders) > shard && leaders[shard] == n.peerAddr
		})
	})
	return leader
}

// settle waits until the nodes that are up are ready, and agree that every shard has
// three copies with a vote, and on who leads it. No node then leads two.
func (c *cluster) settle() {
	c.t.Helper()
	if c.single() {
		c.await("the server is ready", c.nodes[0].ready)
		return
	}
	c.await("the cluster settles", func() bool {
		leaders := c.others()[0].leaders()
		return len(slices.Compact(slices.Sorted(slices.Values(leaders)))) == c.shards && !slices.ContainsFunc(c.others(), func(n *node) bool {
			const copies = 3
			return !n.ready() || !slices.Equal(leaders, n.leaders()) ||
				strings.Count(n.call("CLUSTER", "SHARDS").String(), `"online"`) != copies*c.shards
		})
	})
}

// manage runs "rlserver cluster", and returns what it prints.
func (c *cluster) manage(args ...string) string {
	c.t.Helper()
	return run(c.t, c.program, slices.Concat([]string{"cluster", "--cluster-peers", c.peers, c.secretFlag}, args)...)
}

func withOneShardAndThree(t *testing.T, test func(t *testing.T, shards int)) {
	for _, shards := range []int{1, 3} {
		t.Run(fmt.Sprint("shards=", shards), func(t *testing.T) { test(t, shards) })
	}
}
