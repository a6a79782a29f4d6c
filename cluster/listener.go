package cluster

import (
	"errors"
	"fmt"
	"net"
)

// serve answers peers until the node is closed.
func (n *Node) serve() {
	server := n.wire.NewServer(n.ctx, n.config.Logger)
	for _, register := range callHandlers {
		register(n, server)
	}
	rawStream.Handle(server, n.admit)
	forwardingStream.Handle(server, n.admitForwarding)
	if err := server.Serve(n.config.Listener); err != nil {
		n.fail(fmt.Errorf("cannot accept peers: %w", err))
	}
}

// admit returns the function that serves a raw stream.
func (n *Node) admit(h hello) (serve func(net.Conn), err error) {
	if h.To.Node != n.self.Load().ID {
		return nil, errors.New("that node is gone, and another is at its address")
	}
	for _, g := range n.groups() {
		switch {
		case g.number != h.Group || n.Shards() == nil:
		case h.Purpose == forRaft:
			return g.answerAs(h.To)
		}
	}
	return nil, fmt.Errorf("there is no %s for group %d here", h.Purpose, h.Group)
}
