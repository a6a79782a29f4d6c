package cluster

import "fmt"

// serve answers peers until the node is closed.
func (n *Node) serve() {
	server := n.wire.NewServer(n.ctx, n.config.Logger)
	for _, register := range callHandlers {
		register(n, server)
	}
	raftStream.Handle(server, n.admitRaft)
	forwardingStream.Handle(server, n.admitForwarding)
	if err := server.Serve(n.config.Listener); err != nil {
		n.fail(fmt.Errorf("cannot accept peers: %w", err))
	}
}
