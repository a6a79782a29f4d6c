//go:build linux

// Package grpcload drives one unary gRPC method on loopback, and checks every reply.
//
// A grpc-go client costs about as much as a server, and so would measure itself. This
// one writes HTTP/2 frames, and sends the same headers again and again.
package grpcload

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"

	"rlserver/bench/internal/load"
)

const (
	// silenceLimit is how long a run waits for its last replies.
	silenceLimit = 30 * time.Second
	// prefixBytes come before a gRPC message: a flag, and its length.
	prefixBytes = 5
	// refillBytes is how much a connection receives before it widens the server's window.
	refillBytes = 16 << 10
)

// A Plan is a closed-loop load: each call that is answered is followed by another.
// Its functions are called by one goroutine at a time.
type Plan struct {
	Addr, Method string
	// InFlight is for each connection. Their requests must fit in HTTP/2's least window, 64 KiB.
	Connections, InFlight int
	// AppendRequest appends the next message, and returns the number of its key.
	AppendRequest func(b []byte) (request []byte, key int)
	// Check is given each reply.
	Check func(key int, reply []byte) error
}

// A Load is a plan with its connections open. Its Result adds up over its runs, and has
// the latency of each call.
type Load struct {
	Plan
	load.Result

	mu    sync.Mutex // for the plan's functions and the result
	conns []*conn
}

type conn struct {
	net.Conn
	in     *bufio.Reader
	out    *bufio.Writer
	framer *http2.Framer

	// The first call's headers fill HPACK's table, and later ones only refer to it.
	firstHeaders, laterHeaders []byte
	nextStream                 uint32
	calls                      map[uint32]call
	request                    []byte
	received                   uint32 // since the window was last widened
}

type call struct {
	key      int
	sentAt   time.Time
	answered bool
}

// Open connects to the server.
func (p Plan) Open() (*Load, error) {
	l := &Load{Plan: p}
	for range p.Connections {
		socket, err := net.Dial("tcp", p.Addr)
		if err != nil {
			l.Close()
			return nil, err
		}
		c := &conn{Conn: socket, in: bufio.NewReaderSize(socket, 64<<10), out: bufio.NewWriter(socket), nextStream: 1, calls: map[uint32]call{}}
		c.framer = http2.NewFramer(c.out, c.in)
		c.framer.SetReuseFrames()
		c.firstHeaders, c.laterHeaders = p.headers()
		l.conns = append(l.conns, c)
		// These only fill the buffer. The first run reports what is wrong with the socket.
		_, _ = c.out.WriteString(http2.ClientPreface)
		_ = errors.Join(c.framer.WriteSettings(), c.framer.WriteWindowUpdate(0, 1<<20))
	}
	return l, nil
}

func (p Plan) headers() (first, later []byte) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encode := func() []byte {
		for _, field := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":path", p.Method}, {":authority", p.Addr}, {"content-type", "application/grpc"}, {"te", "trailers"},
		} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}) // a buffer takes anything
		}
		return bytes.Clone(block.Next(block.Len()))
	}
	return encode(), encode()
}

// Close closes the connections.
func (l *Load) Close() {
	for _, c := range l.conns {
		_ = c.Close() // nothing is left to deliver
	}
}

// Run makes calls for this long, and waits for the last replies.
func (l *Load) Run(length time.Duration) error {
	start := time.Now()
	var group errgroup.Group
	for _, c := range l.conns {
		group.Go(func() error { return l.drive(c, start.Add(length)) })
	}
	err := group.Wait()
	l.Elapsed += time.Since(start)
	return err
}

func (l *Load) drive(c *conn, end time.Time) error {
	err := c.SetDeadline(end.Add(silenceLimit))
	for i := 0; i < l.InFlight && err == nil; i++ {
		err = l.send(c, time.Now())
	}
	for err == nil && len(c.calls) > 0 {
		if c.in.Buffered() == 0 {
			err = c.out.Flush()
		}
		err = cmp.Or(err, l.receive(c, end))
	}
	return cmp.Or(err, c.out.Flush())
}

func (l *Load) send(c *conn, now time.Time) error {
	id, headers := c.nextStream, c.laterHeaders
	if c.nextStream += 2; id == 1 {
		headers = c.firstHeaders
	}
	l.mu.Lock()
	request, key := l.AppendRequest(append(c.request[:0], make([]byte, prefixBytes)...))
	l.mu.Unlock()
	c.request = request
	binary.BigEndian.PutUint32(c.request[1:], uint32(len(c.request)-prefixBytes))
	c.calls[id] = call{key: key, sentAt: now}
	return cmp.Or(
		c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: headers, EndHeaders: true}),
		c.framer.WriteData(id, true, c.request),
	)
}

// receive acts on one frame.
func (l *Load) receive(c *conn, end time.Time) error {
	frame, err := c.framer.ReadFrame()
	switch f := frame.(type) {
	case *http2.DataFrame:
		return l.checkReply(c, f)
	case *http2.HeadersFrame:
		if f.StreamEnded() {
			return l.finish(c, f.StreamID, end)
		}
	case *http2.SettingsFrame:
		if !f.IsAck() {
			return c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			return c.framer.WritePing(true, f.Data)
		}
	case *http2.RSTStreamFrame:
		if f.ErrCode != http2.ErrCodeNo {
			return fmt.Errorf("the server reset a call: %v", f.ErrCode)
		}
	case *http2.GoAwayFrame:
		return fmt.Errorf("the server is going away: %v %s", f.ErrCode, f.DebugData())
	}
	return err
}

func (l *Load) checkReply(c *conn, f *http2.DataFrame) error {
	data, sent := f.Data(), c.calls[f.StreamID]
	if len(data) < prefixBytes || int(binary.BigEndian.Uint32(data[1:])) != len(data)-prefixBytes {
		return fmt.Errorf("a frame that is not one whole reply: %q", data)
	}
	l.mu.Lock()
	err := l.Check(sent.key, data[prefixBytes:])
	l.mu.Unlock()
	if err != nil {
		return fmt.Errorf("wrong reply %q: %w", data, err)
	}
	sent.answered = true
	c.calls[f.StreamID] = sent
	if c.received += f.Length; c.received >= refillBytes {
		err, c.received = c.framer.WriteWindowUpdate(0, c.received), 0
	}
	return err
}

// finish counts a call whose trailers have come, and starts another unless the run is over.
func (l *Load) finish(c *conn, id uint32, end time.Time) error {
	sent, now := c.calls[id], time.Now()
	if delete(c.calls, id); !sent.answered {
		return errors.New("a call failed")
	}
	l.mu.Lock()
	l.Requests++
	l.Latency.Add(now.Sub(sent.sentAt))
	l.mu.Unlock()
	if now.After(end) {
		return nil
	}
	return l.send(c, now)
}
