package forward

import (
	"context"
	"net"
	"sync"

	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
)

// maxIdleWorkers is how many goroutines a server keeps for the next requests. A new
// one has to grow its stack, which costs more than a small request does.
const maxIdleWorkers = 128

// A server is the other end of a link.
type server struct {
	keyspace *Keyspace
	conn     *frameConn
	ctx      context.Context
	handlers [keyspace.Kinds]keyspace.Handler
	running  sync.WaitGroup

	mu     sync.Mutex
	idle   []*worker
	offers map[uint64]*worker
}

// A worker runs one request at a time, so that a slow one holds up no other.
type worker struct {
	server  *server
	account *budget.Account
	memory  budget.Claim // of the request, or of the response
	start   chan struct{}
	accepts chan bool
	dropped chan struct{} // closed if the budget drops it, while it holds a response that the other node has no room for

	id       uint64
	frame    []byte
	response []byte
	jobCount int
	jobs     []localJob
	received []keyspace.Received
}

// ServeForwarded implements cluster.Host.
func (k *Keyspace) ServeForwarded(conn net.Conn) {
	ctx, cancel := context.WithCancel(k.node.Context())
	s := &server{keyspace: k, conn: newFrameConn(conn), ctx: ctx, offers: make(map[uint64]*worker)}
	for kind, newHandler := range k.handlers {
		if newHandler != nil {
			s.handlers[kind] = newHandler()
			defer s.handlers[kind].Close()
		}
	}
	s.running.Go(func() { s.conn.writeQueued(ctx.Done()) })
	err := s.read()
	k.node.Logger().Debug("a peer stopped forwarding", "from", conn.RemoteAddr(), "error", err)
	cancel()
	_ = conn.Close() // it may be closed already
	s.running.Wait()
}

func (s *server) read() error {
	for {
		h, err := s.conn.readHeader()
		if err != nil {
			return err
		}
		switch h.kind {
		case requestFrame:
			w := s.takeWorker()
			if w.frame, err = s.conn.readBody(h, w.frame); err != nil {
				return err
			}
			w.id = h.id
			w.start <- struct{}{}
		case acceptFrame, declineFrame:
			s.mu.Lock()
			w := s.offers[h.id]
			delete(s.offers, h.id)
			s.mu.Unlock()
			if w == nil {
				return wire.ErrMalformed
			}
			w.accepts <- h.kind == acceptFrame
		case pingFrame:
			s.conn.signal(header{kind: pingFrame})
		default:
			return wire.ErrMalformed
		}
	}
}

func (s *server) takeWorker() *worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		w := s.idle[last]
		s.idle[last], s.idle = nil, s.idle[:last]
		return w
	}
	w := &worker{server: s, start: make(chan struct{}, 1), accepts: make(chan bool, 1), dropped: make(chan struct{})}
	w.account = s.keyspace.memory.NewAccount(func() { close(w.dropped) })
	w.memory = w.account.NewClaim()
	s.running.Go(w.run)
	return w
}

// keep reports whether a worker that has finished should wait for another request.
func (s *server) keep(w *worker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == maxIdleWorkers {
		return false
	}
	s.idle = append(s.idle, w)
	return true
}

func (w *worker) run() {
	stopped := make(chan struct{}) // its own, as all workers would contend for the context's
	defer context.AfterFunc(w.server.ctx, func() {
		close(stopped)
		w.account.Close()
	})()
	for {
		select {
		case <-w.start:
		case <-stopped:
			return
		}
		if w.serve(stopped) != nil {
			_ = w.server.conn.Close() // it may be closed already
		}
		if w.account.Closed() || !w.server.keep(w) {
			return
		}
	}
}

func (w *worker) serve(stopped <-chan struct{}) error {
	w.memory.Set(len(w.frame)) // the sender's window bounds it
	defer func() {
		w.memory.Set(0)
		w.frame, w.response = reusable(w.frame, largeBytes/4), reusable(w.response, largeBytes/4)
	}()
	if err := w.runJobs(); err != nil {
		return err
	}
	if len(w.response) > largeBytes {
		w.frame = nil
		w.memory.Set(cap(w.response))
		if !w.offer(stopped) {
			w.response = startFrame(nil)
			for range w.jobCount {
				w.response = append(w.response, byte(uncertain), 0)
			}
		}
	}
	w.server.conn.send(responseFrame, w.id, w.response)
	return nil
}

// runJobs decodes the request, runs it, and encodes the response.
func (w *worker) runJobs() error {
	defer func() {
		for _, job := range w.received {
			job.Release()
		}
		w.jobs, w.received = emptied(w.jobs), emptied(w.received)
	}()
	if err := w.decode(); err != nil {
		return err
	}
	w.server.keyspace.runAll(w.jobs)
	w.response, w.jobCount = startFrame(w.response), len(w.jobs)
	for i := range w.jobs {
		w.response = append(w.response, byte(w.jobs[i].outcome))
		if w.jobs[i].outcome == committed {
			w.response = appendSized(w.response, w.received[i].AppendResponse)
		} else {
			w.response = append(w.response, 0)
		}
	}
	return nil
}

func (w *worker) decode() error {
	s, in := w.server, wire.NewReader(w.frame)
	shards := s.keyspace.loadShards()
	for in.Len() > 0 {
		shard, handler, encoded := in.Below(len(shards)), s.handlers[in.Below(len(s.handlers))], in.Bytes()
		if in.Err() != nil || handler == nil {
			return wire.ErrMalformed
		}
		job, err := handler.Decode(encoded, w.account)
		if err != nil {
			return err
		}
		w.jobs, w.received = append(w.jobs, localJob{shard: shards[shard], work: job}), append(w.received, job)
	}
	return nil
}

// offer reports whether the other node has made room for the response.
func (w *worker) offer(stopped <-chan struct{}) bool {
	s := w.server
	s.mu.Lock()
	s.offers[w.id] = w
	s.mu.Unlock()
	s.conn.signal(header{len(w.response), offerFrame, w.id})
	select {
	case accepted := <-w.accepts:
		return accepted
	case <-w.dropped: // two nodes that each wait for the other's memory get here
	case <-stopped:
	}
	return false
}
