package transport

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"rlserver/internal/beat"
)

// Raft has a goroutine for each follower of each group that sends a heartbeat and waits
// for the reply. Done that way, 64 groups keep an idle node busy, and on a saturated
// node each of the many goroutines that a heartbeat passes through can delay it.
//
// So Raft's call sends nothing. It enrols the follower, and one goroutine for each peer
// writes the heartbeats of all enrolled followers every tick, for as long as this node
// leads them. The peer's reader hands them to each Raft and replies at once, without
// waiting for Raft or the disk. Raft's call returns at the next tick, and succeeds if the
// peer has lately been heard from on any connection and has not disowned the member.
// Raft uses that success only to decide when a leader with no quorum steps down.
//
// Between calls, Raft's goroutine would sleep for a random time, and those timers would wake
// an idle node hundreds of times a second. So a call asks for the next to come at once.
//
// A heartbeat also carries the commit index, so an idle group needs no other traffic.

var errSilent = errors.New("the follower has not answered heartbeats")

// heartbeat stands in for the round trip of one heartbeat.
func (to *target) heartbeat(term uint64) error {
	r := to.remote
	r.mu.Lock()
	to.enrol(term, 0)
	sent := to.nextBeat
	r.mu.Unlock()
	if e := to.endpoint; !e.requested.within(r.transport.config.Tick / 2) { // once serves every follower
		e.requested.set(new(time.Now()))
		e.replica.RequestHeartbeat()
	}

	select {
	case <-sent: // closed already if Raft's goroutine is late, so that it is not made later
	case <-to.endpoint.ctx.Done():
		return raft.ErrTransportShutdown
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	to.nextBeat = r.nextBeat
	if config := &r.transport.config; !r.heard.within(config.Silence) || to.refused.within(config.Silence) {
		return errSilent
	}
	return nil
}

// enrol has heartbeats sent to a follower that is known to match the leader of a
// term through an index. It is called with remote.mu held.
func (to *target) enrol(term, match uint64) {
	r := to.remote
	if term > to.term {
		to.term, to.match = term, 0
	}
	if term == to.term {
		to.match = max(to.match, match)
	}
	if to.nextBeat == nil {
		to.nextBeat = r.nextBeat
	}
	if r.beating == nil {
		r.beating = make(map[*target]struct{})
		r.transport.running.Go(r.sendHeartbeats)
	}
	r.beating[to] = struct{}{}
}

// sendHeartbeats runs until this node leads no follower on the peer.
func (r *remote) sendHeartbeats() {
	t := r.transport
	var (
		beats []message
		conn  *clientConn
		out   *encoder
	)
	for {
		select {
		case <-time.After(beat.Until(t.config.Tick)):
		case <-t.ctx.Done():
			return
		}
		current, err := r.heartbeats.connect(t.ctx)
		if err == nil && current != conn {
			conn, out = current, newEncoder(current.conn)
		}
		if beats = r.collectHeartbeats(beats[:0]); len(beats) == 0 {
			if conn != nil {
				conn.close() // its routes are numbered by this encoder
			}
			if r.stopIfIdle() {
				return
			}
		} else if err == nil {
			conn.writeHeartbeats(out, beats)
		}
		r.mu.Lock()
		r.endBeat()
		r.mu.Unlock()
	}
}

// endBeat releases Raft's calls. It is called with r.mu held.
func (r *remote) endBeat() {
	close(r.nextBeat)
	r.nextBeat = make(chan struct{})
}

func (r *remote) stopIfIdle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.beating) > 0 {
		return false
	}
	r.beating = nil
	r.endBeat()
	return true
}

// collectHeartbeats appends a heartbeat for each follower that this node still leads, and forgets the others.
func (r *remote) collectHeartbeats(beats []message) []message {
	r.mu.Lock()
	defer r.mu.Unlock()
	for to := range r.beating {
		e := to.endpoint
		commit := e.replica.CommitIndex() // before the check, so that it is of this term
		if e.ctx.Err() != nil || !e.replica.ReplicatesTo(to.id, to.term) {
			delete(r.beating, to)
			continue
		}
		// Past match, the follower may still have another leader's entries.
		beats = append(beats, message{kind: kindHeartbeat, flags: flagMore, route: &to.route, term: to.term, commit: min(commit, to.match)})
	}
	if len(beats) > 0 {
		beats[len(beats)-1].flags = 0
	}
	return beats
}

func (c *clientConn) writeHeartbeats(out *encoder, beats []message) {
	timeout := c.remote.transport.config.Timeout
	_ = c.conn.SetWriteDeadline(time.Now().Add(timeout)) // if the connection is closed, flush says so
	for i := range beats {
		out.encode(&beats[i])
	}
	if out.flush() != nil {
		c.close()
	}
	c.closeIfSilent(timeout)
}

// noteRefusal records that the peer does not have a member.
func (r *remote) noteRefusal(reply *message) {
	if reply.succeeded() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for to := range r.beating {
		if to.route.group == reply.route.group && string(to.id) == string(reply.route.to) {
			to.refused.set(new(time.Now()))
		}
	}
}

// receiveHeartbeat replies to each heartbeat that it refuses, and to the last of a tick.
func (c *serverConn) receiveHeartbeat(request *message) error {
	e := c.transport.endpoint(request.route)
	// Heartbeats must not fill the queue of a Raft that is busy.
	if e != nil && len(e.rpcs) < maxQueuedRPCs/4 {
		_, _ = e.submit(request, nil)
	}
	last := request.flags&flagMore == 0
	if e != nil && !last {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out.encode(&message{kind: kindHeartbeatReply, flags: flagIf(e != nil, flagSuccess), route: request.route})
	if last {
		return c.out.flush()
	}
	return nil
}
