// Package cluster keeps the same keys on three machines, with hashicorp/raft.
//
// What is replicated is effects, not commands. A leader runs commands on its own
// engine, as a single server does, and proposes the engine's change sets as log
// entries; replies wait for the entry. Followers apply the change sets. So nothing has
// to be deterministic: not scripts, clocks, hash seeds, rules or the memory cap.
// The price is that a leader's engine runs ahead of the log, and has to be rebuilt
// from it if the leader is deposed with changes that were never committed.
//
// The keys are split into shards, each with a Raft group of its own. One more
// group has every node and no keys: its configuration is the membership. Nodes also
// poll each other, but only to find leaders and to plan moves. Safety never
// rests on what they hear.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"rlserver/cluster/internal/peer"
	"rlserver/cluster/internal/transport"
	"rlserver/cluster/internal/wake"
	"rlserver/engine"
	"rlserver/internal/beat"
	"rlserver/internal/datadir"
	"rlserver/persist"
	"rlserver/rules"
)

const (
	// Copies is how many nodes hold each shard, and so the least that a cluster has.
	Copies = 3
	// MaxShards leaves room for the shard in a SCAN cursor.
	MaxShards = 64

	// tick is how often a node sends heartbeats, publishes its report, and looks for something to do.
	tick = 100 * time.Millisecond
)

// Config configures a Node.
type Config struct {
	// Dir holds the node's identity and its copies.
	Dir string
	// Addr is where peers reach this node, and Listener accepts them there.
	Addr     string
	Listener net.Listener
	// Peers are other nodes, with or without this one. To found a cluster, all
	// must have the same list; to join one, any member will do.
	Peers []string
	// Secret is what peers know each other by. While it is being changed there is a
	// SecondSecret, and two nodes need only share one.
	Secret, SecondSecret string
	// Shards is fixed when the cluster is founded. Zero means one, or for a
	// node that joins, as many as there are.
	Shards int
	// Announce is where clients reach this node.
	Announce string
	// AnnounceTLS is where clients reach it with TLS, if they can.
	AnnounceTLS string

	// Engine is for each shard's engine.
	Engine engine.Options
	// Logger defaults to slog.Default, and Dial to the system's.
	Logger *slog.Logger
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Host is the server on top of a Node.
type Host interface {
	// ServeForwarded serves a connection that DialForwarding made, until it ends.
	ServeForwarded(conn net.Conn)
	// Deliver hands a message to this node's subscribers, and counts them.
	Deliver(Message) int
}

// A Node is one process of a cluster. It is safe for concurrent use.
type Node struct {
	config    Config
	dir       *datadir.Dir
	store     *store
	wire      wire
	transport *transport.Transport
	backups   *persist.Backups
	host      Host
	status    func(keyPatterns [][]byte) ([]byte, error) // see AnswerStatus

	rules    *rules.File
	rulesDue wake.Signal // wakes followRules

	latestReport atomic.Pointer[reportVersion]
	news         atomic.Bool // some node's report has changed since the last tick

	membership *group
	shards     atomic.Pointer[[]*Shard] // nil until the node is in a cluster
	peers      peerSet
	self       atomic.Pointer[identity]
	// founders is who this node would found a cluster with; see Node.found.
	founders atomic.Pointer[[]string]
	// polledBy is the address of a cluster's node that polled this one while it was in none.
	polledBy      atomic.Pointer[string]
	leaving       atomic.Bool
	peerReachedAt atomic.Pointer[time.Time] // see peerIsNew
	caughtUp      atomic.Bool               // it has been level with its peers at some time since it started
	recovering    atomic.Bool               // see recovery.go
	outageSeen    wake.Signal               // wakes awaitRecoveries

	rounds rounds
	pace   paceMeter
	rest   restCache

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	failed  chan error
}

// Open claims the node's directory, and loads its copies. It serves nobody until Start.
func Open(config Config) (*Node, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	config.Engine.Memory = cmp.Or(config.Engine.Memory, engine.NewMemory(0))
	n := &Node{config: config, failed: make(chan error, 1), rules: rules.NoFile(), rulesDue: wake.New(), outageSeen: wake.New()}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.membership = &group{node: n, number: membershipGroup}
	var err error
	if n.wire.Network, err = peer.NewNetwork(nonEmpty(config.Secret, config.SecondSecret), config.Dial); err != nil {
		return nil, err
	}
	if n.dir, err = datadir.Claim(vfs.Default, config.Dir, kind, config.Logger); err != nil {
		return nil, err
	}
	if n.store, err = openStore(n.dir); err != nil {
		return nil, errors.Join(err, n.dir.Close())
	}
	n.transport = n.newTransport()
	n.backups = persist.BackupsOf(n.dir, n.fillBackup)
	if err := n.resume(); err != nil {
		return nil, errors.Join(err, n.Close(context.Background()))
	}
	return n, nil
}

// Start has the node serve its peers, and found or join a cluster if it is in none.
func (n *Node) Start(host Host) {
	n.host = host
	n.publishReport()
	n.running.Go(n.serve)
	n.running.Go(n.run)
	n.running.Go(n.followRules)
	n.running.Go(n.awaitRecoveries)
	n.running.Go(func() { n.pace.run(n.ctx) })
}

// SetSecrets replaces Config.Secret and Config.SecondSecret. Within seconds, the
// node closes its connections with whoever knows neither.
func (n *Node) SetSecrets(secret, second string) error {
	return n.wire.SetSecrets(nonEmpty(secret, second)...)
}

func nonEmpty(secrets ...string) []string {
	return slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return secret == "" })
}

// Failed receives the reason, if the node cannot go on and has to be closed.
func (n *Node) Failed() <-chan error { return n.failed }

func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// run is the node's one loop. It wakes the replicas every tick while any node's report
// is changing, and once a second when the cluster is idle.
func (n *Node) run() {
	// A leader that cannot write still sends heartbeats, so it has to exit. Ticks
	// are counted, not time, since a process that was paused finds all its writes late.
	const diskTicks = int(2 * time.Second / tick)
	const idleAfterTicks, idleEveryTicks = int(3 * time.Second / tick), int(time.Second / tick)
	failingFor, quietFor := 0, 0
	for range ticks(n.ctx) {
		if quietFor++; n.news.Swap(false) {
			quietFor = 0
		}
		if quietFor < idleAfterTicks || quietFor%idleEveryTicks == 0 {
			n.peers.keep(n, n.addresses())
			n.wakeReplicas()
			n.rulesDue.Send()
		}
		if err := n.belong(); err != nil {
			n.fail(err)
			return
		}
		n.publishReport()
		err := n.dir.Health.Err()
		if failingFor++; err == nil {
			failingFor = 0
		} else if failingFor == diskTicks {
			n.fail(fmt.Errorf("leaving the work to the other nodes, as the disk is failing: %w", err))
		}
	}
}

func (n *Node) wakeReplicas() {
	for _, g := range n.groups() {
		if r := g.replica.Load(); r != nil {
			r.ticked.Send()
		}
	}
}

// ticks yields at once, and then every tick until ctx ends.
func ticks(ctx context.Context) func(yield func() bool) {
	return func(yield func() bool) {
		for ctx.Err() == nil && yield() {
			select {
			case <-ctx.Done():
			case <-time.After(beat.Until(tick)):
			}
		}
	}
}

// Shards returns every shard, whoever holds it; or none, until the node is in a cluster.
func (n *Node) Shards() []*Shard {
	if shards := n.shards.Load(); shards != nil {
		return *shards
	}
	return nil
}

func (n *Node) groups() []*group {
	groups := []*group{n.membership}
	for _, shard := range n.Shards() {
		groups = append(groups, &shard.group)
	}
	return groups
}

// Ready returns the reason why clients should use another node for now, or nil.
func (n *Node) Ready() error {
	if n.leaving.Load() {
		return errors.New("this node is stopping")
	}
	if n.stalled() {
		return errors.New("this process is hardly being run, and a peer is: check its CPU quota")
	}
	if n.caughtUp.Load() {
		return n.outage()
	}
	if err := n.problem(); err != nil {
		return err
	}
	// A rolling restart goes on to the next node when this one is ready.
	if !n.peers.allPolled() {
		return errors.New("this node is looking for its peers")
	}
	l := n.layout()
	if l.behind(n.self.Load().ID) || n.lacksEarlierWrites(l) {
		return errors.New("this node is catching up with its peers")
	}
	if err := n.unreached(l); err != nil {
		return err
	}
	n.caughtUp.Store(true)
	return nil
}

// AwaitReady returns when Ready has returned nil, or ctx ends.
func (n *Node) AwaitReady(ctx context.Context) error {
	for range ticks(ctx) {
		if n.Ready() == nil {
			return nil
		}
	}
	return ctx.Err()
}

// lacksEarlierWrites reports whether a copy lacks any of what its leader had when this
// node first asked. GroupReport.Due alone would overlook the last second of that.
func (n *Node) lacksEarlierWrites(l layout) (lacks bool) {
	for i, shard := range n.Shards() {
		if r := shard.replica.Load(); r != nil && i < len(l.shards) && l.shards[i] != nil {
			shard.catchUpTo.CompareAndSwap(0, l.shards[i].Loaded)
			lacks = lacks || r.loaded() < shard.catchUpTo.Load()
		}
	}
	return lacks
}

// problem returns why some keys cannot be served through this node, or nil.
func (n *Node) problem() error {
	if n.Shards() == nil {
		return errors.New("this node is waiting for its peers, to found or join a cluster")
	}
	for _, shard := range n.Shards() {
		if _, ok := shard.Leader(); !ok {
			return fmt.Errorf("shard %d has no leader that this node can reach", shard.number)
		}
	}
	return nil
}

// Leave transfers the leadership of every group that this node leads, and returns when
// its peers have had time to learn of that, or ctx ends. The node goes on following and forwarding.
func (n *Node) Leave(ctx context.Context) error {
	n.leaving.Store(true)
	const ticksToHear = 3
	quiet := 0
	for range ticks(ctx) {
		l := n.layout()
		for _, g := range n.groups() {
			if r := g.replica.Load(); r != nil && r.leads() && slices.ContainsFunc(r.members(), func(m Member) bool { return l.inLine(m, r.self) }) {
				quiet = 0
			}
		}
		if quiet++; quiet > ticksToHear {
			return nil
		}
	}
	return ctx.Err()
}

// Close stops the node. If ctx ends first, it must be left to end with the process.
func (n *Node) Close(ctx context.Context) error {
	n.cancel()
	closed := make(chan error, 1)
	go func() {
		_ = n.config.Listener.Close() // fails only if it is closed already
		n.running.Wait()
		n.backups.End()
		n.wire.CloseIdle()
		for _, g := range n.groups() {
			g.mu.Lock()
			g.stop()
			g.mu.Unlock()
		}
		for _, shard := range n.Shards() {
			shard.engine.Close()
		}
		n.transport.Close()
		closed <- errors.Join(n.store.Close(), n.dir.Close())
	}()
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the node did not stop: %w", cmp.Or(n.dir.Health.Err(), ctx.Err()))
	}
}
