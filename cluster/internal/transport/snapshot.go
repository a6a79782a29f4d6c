package transport

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// InstallSnapshot implements raft.Transport.
func (e *Endpoint) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, args *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, contents io.Reader) error {
	t, to := e.transport, e.target(id)
	release, err := acquire(e.ctx, to.remote.snapshots)
	if err != nil {
		return err
	}
	defer release()
	conn, err := t.config.Dial(e.ctx, to.remote.peer)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(e.ctx, func() { _ = conn.Close() })()

	out := newEncoder(stallGuard{conn, t.stallTimeout()})
	out.encode(&message{
		kind: kindSnapshot, route: &to.route, term: args.Term, index: args.LastLogIndex, logTerm: args.LastLogTerm,
		commit: args.ConfigurationIndex, size: uint64(args.Size), data: args.Configuration,
	})
	if _, err := io.CopyN(out.out, contents, args.Size); err != nil {
		return err
	}
	if err := out.flush(); err != nil {
		return err
	}
	// The follower replies once it has loaded the snapshot.
	reply, err := newDecoder(stallGuard{conn, t.stallTimeout() + t.timeoutFor(args.Size)}).decode()
	if err != nil {
		return err
	}
	*response = raft.InstallSnapshotResponse{Term: reply.term, Success: reply.succeeded()}
	return reply.err()
}

func (c *serverConn) receiveSnapshot(request *message) {
	t := c.transport
	e, err := t.receiver(request.route)
	var reply message
	if err != nil {
		reply = errorReply(err)
	} else {
		// Raft's main loop reads the contents, so the read must end if the sender stalls or Raft has to stop.
		defer context.AfterFunc(e.ctx, func() { _ = c.conn.Close() })()
		buffered := io.LimitReader(c.in.in, int64(c.in.in.Buffered()))
		contents := io.MultiReader(buffered, stallGuard{c.conn, t.stallTimeout()})
		reply = e.install(request, io.LimitReader(contents, int64(request.size)))
	}
	_ = c.write([]pendingReply{{message: reply}}) // if this fails, the leader sends the snapshot again
}

func (t *Transport) stallTimeout() time.Duration { return 3 * t.config.Timeout }

// A stallGuard fails any read or write that takes longer than timeout.
type stallGuard struct {
	conn    net.Conn
	timeout time.Duration
}

func (g stallGuard) Read(p []byte) (int, error) {
	_ = g.conn.SetReadDeadline(time.Now().Add(g.timeout)) // if the connection is closed, Read says so
	return g.conn.Read(p)
}

func (g stallGuard) Write(p []byte) (int, error) {
	_ = g.conn.SetWriteDeadline(time.Now().Add(g.timeout)) // if the connection is closed, Write says so
	return g.conn.Write(p)
}
