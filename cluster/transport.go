package cluster

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// A stream is a replica's raft.StreamLayer: its share of the node's one port.
type stream struct {
	replica  *replica
	incoming chan net.Conn
	ctx      context.Context // its end closes every connection
	cancel   context.CancelFunc
}

func (s *stream) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, err := s.replica.node.wire.connect(s.ctx, hello{forRaft, s.replica.number, parseMember(string(address))})
	if err != nil {
		return nil, err
	}
	return s.own(conn, func() {}), nil
}

// serve hands a connection to Raft, and returns when Raft is done with it.
func (s *stream) serve(conn net.Conn) {
	closed := make(chan struct{})
	select {
	case s.incoming <- s.own(conn, func() { close(closed) }):
	case <-s.ctx.Done():
	}
	<-closed
}

func (s *stream) own(conn net.Conn, closed func()) net.Conn {
	end := sync.OnceFunc(func() {
		_ = conn.Close()
		closed()
	})
	return ownedConn{conn, end, context.AfterFunc(s.ctx, end)}
}

type ownedConn struct {
	net.Conn
	end    func()
	forget func() bool
}

func (c ownedConn) Close() error {
	c.forget()
	c.end()
	return nil
}

func (s *stream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *stream) Close() error {
	s.cancel()
	return nil
}

func (s *stream) Addr() net.Addr { return memberAddr{s.replica.self} }

type memberAddr struct{ Member }

func (memberAddr) Network() string { return "tcp" }

// A transport is Raft's own, less two of its habits.
type transport struct {
	*raft.NetworkTransport
	stream *stream
}

// SetHeartbeatHandler leaves heartbeats to Raft's main loop. Handled beside it, one
// from a new leader changes the term while the old leader may still be appending.
func (transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries keeps trying to send entries. Raft itself would rest for up to ten
// seconds between tries, and a node that had come back would be no use for as long.
// It gives up while a handover is stuck, which may be waiting for it to return.
func (t transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	err := t.NetworkTransport.AppendEntries(id, to, request, response)
	heartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0
	if err == nil || heartbeat {
		return err
	}
	for range ticks(t.stream.ctx) {
		if r := t.stream.replica; !r.replicatesTo(parseMember(string(id)), request.Term) || r.yieldStuck.Load() {
			break
		}
		if err = t.NetworkTransport.AppendEntries(id, to, request, response); err == nil {
			break
		}
	}
	return err
}
