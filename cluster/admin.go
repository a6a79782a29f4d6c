package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"rlserver/cluster/internal/peer"
	"rlserver/cluster/slotmap"
)

var errNoAnswer = errors.New("no node answers")

// An Admin manages a cluster from outside. It is for one goroutine at a time.
type Admin struct {
	wire  wire
	peers []string
}

// NewAdmin returns an Admin that asks the first of some nodes that answers.
// It takes one secret, or two.
func NewAdmin(peers []string, secrets ...string) (*Admin, error) {
	network, err := peer.NewNetwork(nonEmpty(secrets...), new(net.Dialer).DialContext)
	return &Admin{wire{network}, slices.Clone(peers)}, err
}

// ask makes a call to one node after another, until one gets through. That one is
// asked first from then on, since a node that is paused takes seconds to fail.
func ask[Request, Reply any](ctx context.Context, a *Admin, c call[Request, Reply], request Request) (reply Reply, err error) {
	defer a.wire.CloseIdle() // only a fresh dial shows that a node is down before anything is sent
	var unreached []error
	for i, addr := range a.peers {
		reply, err = c.do(ctx, a.wire, addr, 2*callTimeout, request)
		if !errors.As(err, new(peer.DialError)) {
			a.peers[0], a.peers[i] = addr, a.peers[0]
			return reply, err
		}
		unreached = append(unreached, fmt.Errorf("%s: %w", addr, err))
	}
	return reply, fmt.Errorf("%w:\n%w", errNoAnswer, errors.Join(unreached...))
}

// View returns the cluster as one of its nodes sees it.
func (a *Admin) View(ctx context.Context) (slotmap.View, error) {
	return ask(ctx, a, viewCall, struct{}{})
}

// AwaitNode returns the cluster once the node at an address has joined, and shards have stopped moving.
func (a *Admin) AwaitNode(ctx context.Context, addr string) (slotmap.View, error) {
	return a.await(ctx, func(nodes []slotmap.NodeView) bool {
		return slices.ContainsFunc(nodes, func(n slotmap.NodeView) bool { return n.Addr == addr && n.Up && !n.Removed })
	})
}

// Remove takes the node at an address out of the cluster, and returns the cluster
// once the node's shards are elsewhere. It may be down.
func (a *Admin) Remove(ctx context.Context, addr string) (slotmap.View, error) {
	view, err := a.View(ctx)
	if err != nil {
		return slotmap.View{}, err
	}
	isMember := func(n slotmap.NodeView) bool { return n.Addr == addr && !n.Removed }
	isLeaving := func(n slotmap.NodeView) bool { return n.Addr == addr && n.Removed }
	// An earlier try may have removed it. If there is no such node at all, the call says so.
	if slices.ContainsFunc(view.Nodes, isMember) || !slices.ContainsFunc(view.Nodes, isLeaving) {
		if _, err := ask(ctx, a, membershipCall, MembershipChange{Remove: addr}); err != nil {
			return slotmap.View{}, err
		}
	}
	return a.await(ctx, func(nodes []slotmap.NodeView) bool { return !slices.ContainsFunc(nodes, isMember) })
}

// await polls until done, with no shard moving or between leaders, and returns that view.
// If a node stops during a call, the next try asks another.
func (a *Admin) await(ctx context.Context, done func([]slotmap.NodeView) bool) (slotmap.View, error) {
	for range ticks(ctx) {
		view, err := a.View(ctx)
		if errors.Is(err, errNoAnswer) {
			return slotmap.View{}, err
		}
		if err == nil && !view.Moving && view.Problem == "" && done(view.Nodes) {
			return view, nil
		}
	}
	return slotmap.View{}, ctx.Err()
}
