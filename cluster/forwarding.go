package cluster

import (
	"context"
	"log/slog"
	"net"

	"rlserver/cluster/internal/peer"
)

// forwardingStream carries clients' work to the leaders on a node. Its hello is the
// ID of the node that the dialler expects.
const forwardingStream peer.Stream[string] = "forwarding"

// DialForwarding connects to the Host of another node.
func (n *Node) DialForwarding(ctx context.Context, to Member) (net.Conn, error) {
	return forwardingStream.Dial(ctx, n.wire.Network, to.Addr, to.Node)
}

func (n *Node) admitForwarding(node string) (serve func(net.Conn), err error) {
	if node != n.self.Load().ID || n.Shards() == nil {
		return nil, errAnotherNode
	}
	return n.host.ServeForwarded, nil
}

// Context ends when the node is closed.
func (n *Node) Context() context.Context { return n.ctx }

// Logger returns the node's logger.
func (n *Node) Logger() *slog.Logger { return n.config.Logger }
