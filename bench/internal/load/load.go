//go:build linux

// Package load drives a server on loopback from one thread, and checks every
// reply that it counts.
//
// It has to cost less per request than the server it measures. So it polls raw
// sockets, and writes keys into a request that was encoded once.
package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"rlserver/bench/internal/rawsys"
)

// silenceLimit is how long a run waits for a server that sends nothing.
const silenceLimit = 30 * time.Second

// A Plan is a closed-loop load: each connection sends a pipeline of requests,
// waits for all the replies, and sends the next.
type Plan struct {
	Port        int
	Connections int
	Pipeline    int
	Request     *Request
	// NextKey returns the number of the next key to use, or false to end the run.
	NextKey func() (key int, ok bool)
	// Check is given the integers in the reply to each request.
	Check func(key int, reply []int64) error
	// CountErrors makes an error reply count in the Result, and not end the run. It is for requests of one command.
	CountErrors bool
	// ConstantReply is set for a server that gives this reply whatever it is asked. Such
	// a server is faster than writing keys and parsing replies, so the load sends one
	// pipeline again and again, and compares the replies as bytes. Check is not used.
	ConstantReply string
	// SharesCore is set if the server may run on the load's core. The load then sleeps
	// while it waits for replies, as polling would take that core from the server.
	SharesCore bool
}

// A Result is what has been measured.
type Result struct {
	Requests   int64 // not counting Errors
	Errors     int64
	FirstError string
	// FirstReply is the time from the start of the first run to the first bytes received.
	FirstReply time.Duration
	Elapsed    time.Duration
	// Latency is the time from sending a pipeline to having all its replies.
	Latency Histogram
}

// PerSecond returns the throughput.
func (r *Result) PerSecond() float64 { return float64(r.Requests) / r.Elapsed.Seconds() }

type client struct {
	fd     int
	keys   []int // of the requests whose replies are due
	due    []int // the part of keys that is still unanswered
	sentAt time.Duration
	unread []byte // the start of a reply, or with ConstantReply, of a pipeline's replies
}

// A Load is a plan with its connections open. Its Result adds up over its runs.
type Load struct {
	Plan
	Result

	poller   int
	clients  []client
	waiting  int // clients with replies due
	out, in  []byte
	ints     []int64
	constant []byte // ConstantReply for a whole pipeline

	start       time.Time // of the current run
	now, length time.Duration
}

// Open connects to the server.
func (p Plan) Open() (*Load, error) {
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	l := &Load{Plan: p, poller: poller, in: make([]byte, 64<<10), constant: bytes.Repeat([]byte(p.ConstantReply), p.Pipeline)}
	for i := range p.Connections {
		fd, err := connect(p.Port, poller, i)
		if err != nil {
			l.Close()
			return nil, fmt.Errorf("connecting to port %d: %w", p.Port, err)
		}
		l.clients = append(l.clients, client{fd: fd})
	}
	return l, nil
}

// Close closes the connections.
func (l *Load) Close() {
	for _, c := range l.clients {
		_ = unix.Close(c.fd) // nothing is left to deliver
	}
	_ = unix.Close(l.poller)
}

// Run opens the plan, runs it once, and closes it.
func (p Plan) Run(length time.Duration) (*Result, error) {
	l, err := p.Open()
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return &l.Result, l.Run(length)
}

// Run sends requests for this long, or until the keys run out, and waits for
// the last replies.
func (l *Load) Run(length time.Duration) error {
	l.start, l.now, l.length = time.Now(), 0, length
	for i := range l.clients {
		if err := l.send(&l.clients[i]); err != nil {
			return err
		}
	}
	events := make([]unix.EpollEvent, len(l.clients))
	sleepMs := 0 // on a core of its own, sleeping would charge the server for waking it
	if l.SharesCore {
		sleepMs = 1
	}
	for l.waiting > 0 {
		n, err := rawsys.EpollWait(l.poller, events, sleepMs)
		if err != nil {
			return err
		}
		if n == 0 && time.Since(l.start) > l.now+silenceLimit {
			return fmt.Errorf("no reply for %v", silenceLimit)
		}
		for _, event := range events[:n] {
			if err := l.receive(&l.clients[event.Fd]); err != nil {
				return err
			}
		}
	}
	l.Elapsed += l.now
	return nil
}

func connect(port, poller, index int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err := cmp.Or(
		unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(index)}),
	); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// send starts the client's next pipeline, unless the run is over.
func (l *Load) send(c *client) error {
	if l.now >= l.length {
		return nil
	}
	if l.ConstantReply == "" || len(c.keys) == 0 {
		l.encodePipeline(c)
	}
	if len(c.keys) == 0 {
		return nil
	}
	l.waiting++
	c.due, c.sentAt = c.keys, time.Since(l.start)
	if err := rawsys.SendAll(c.fd, l.out); err != nil {
		return fmt.Errorf("sending: %w", err)
	}
	return nil
}

func (l *Load) encodePipeline(c *client) {
	l.out, c.keys = l.out[:0], c.keys[:0]
	for len(c.keys) < l.Pipeline {
		key, ok := l.NextKey()
		if !ok {
			break
		}
		l.out, c.keys = l.Request.append(l.out, key), append(c.keys, key)
	}
	if l.Request.enclose != nil && len(c.keys) > 0 {
		l.out = l.Request.enclose(l.out)
	}
}

func (l *Load) receive(c *client) error {
	kept := copy(l.in, c.unread)
	n, err := rawsys.Receive(c.fd, l.in[kept:])
	if err != nil {
		return fmt.Errorf("the server closed a connection: %w", err)
	}
	l.now = time.Since(l.start)
	l.FirstReply = cmp.Or(l.FirstReply, l.now)

	rest, err := l.checkReplies(c, l.in[:kept+n])
	if err != nil {
		return err
	}
	c.unread = append(c.unread[:0], rest...)
	if len(c.due) > 0 {
		return nil
	}
	if len(rest) > 0 {
		return fmt.Errorf("a reply that nothing asked for: %q", rest)
	}
	l.waiting--
	l.Latency.Add(l.now - c.sentAt)
	return l.send(c)
}

// checkReplies checks and counts the whole replies at the start of in, and returns what follows them.
func (l *Load) checkReplies(c *client, in []byte) (rest []byte, err error) {
	if l.ConstantReply != "" {
		return l.checkConstantReplies(c, in)
	}
	for ; len(c.due) > 0; c.due = c.due[1:] {
		var size int
		if l.Request.parse != nil {
			l.ints, size, err = l.Request.parse(l.ints[:0], in)
		} else {
			l.ints, size, err = parseReplies(l.ints[:0], in, l.Request.commands)
		}
		switch {
		case err != nil && l.CountErrors && in[0] == '-':
			line, after, _ := bytes.Cut(in, []byte("\r\n"))
			l.Errors, l.FirstError, in = l.Errors+1, cmp.Or(l.FirstError, string(line)), after
		case err != nil || size == 0:
			return in, err
		default:
			if err := l.Check(c.due[0], l.ints); err != nil {
				return nil, fmt.Errorf("wrong reply %q: %w", in[:size], err)
			}
			l.Requests, in = l.Requests+1, in[size:]
		}
	}
	return in, nil
}

func (l *Load) checkConstantReplies(c *client, in []byte) (rest []byte, err error) {
	if !bytes.HasPrefix(l.constant, in) {
		return nil, fmt.Errorf("wrong replies %q", in)
	}
	if len(in) < len(l.constant) {
		return in, nil
	}
	l.Requests, c.due = l.Requests+int64(l.Pipeline), nil
	return nil, nil
}
