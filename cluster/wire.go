package cluster

import (
	"context"
	"time"

	"rlserver/cluster/internal/peer"
)

// callTimeout bounds a call to a peer, or to Raft.
const callTimeout = 3 * time.Second

// A wire is a node's way to its peers.
type wire struct{ *peer.Network }

// A call is a control call, which any node or Admin can make to a node.
type call[Request, Reply any] struct{ name peer.Call[Request, Reply] }

// callHandlers register every declared call with a node's server.
var callHandlers []func(*Node, *peer.Server)

// declareCall declares a call and its handler. Use it to initialise a package-level variable.
func declareCall[Request, Reply any](name string, handle func(*Node, context.Context, Request) (Reply, error)) call[Request, Reply] {
	c := call[Request, Reply]{peer.Call[Request, Reply](name)}
	callHandlers = append(callHandlers, func(n *Node, server *peer.Server) {
		c.name.Handle(server, func(ctx context.Context, request Request) (Reply, error) { return handle(n, ctx, request) })
	})
	return c
}

// do makes the call to the node at addr.
func (c call[Request, Reply]) do(ctx context.Context, w wire, addr string, timeout time.Duration, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.name.Do(ctx, w.Network, addr, request)
}
