package forward

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"

	"rlserver/cluster/internal/wake"
	"rlserver/internal/wire"
)

// A frame is a header and a body. The header is the length of the body in 4 bytes,
// the frame's type in 1, and the ID of its request in 8, all little-endian.
//
// The node that dialled sends requests, and the other answers them in any order.
// A large response is first offered, and sent once the asking node has the memory.
const headerBytes = 13

type frameType byte

const (
	// requestFrame has, for each job, its shard, its kind and its encoding.
	requestFrame frameType = iota
	// responseFrame has, for each job, its outcome and its encoded results.
	responseFrame
	// The rest have no body. The length in an offerFrame is that of a response, and
	// it is answered with one of the next two.
	offerFrame
	acceptFrame
	declineFrame
	// pingFrame is echoed. It shows that a node which is slow to respond is alive.
	pingFrame
)

const (
	// largeBytes is the length above which a frame waits for room at the other end.
	largeBytes = 16 << 10
	// maxFrameBytes is above a transaction, or the replies of a job for each shard.
	maxFrameBytes = 1 << 30
	// bufferBytes is the size of a connection's read buffer, and the most that its write buffer keeps.
	bufferBytes = 64 << 10
)

type header struct {
	length int
	kind   frameType
	id     uint64
}

func (h header) put(frame []byte) {
	binary.LittleEndian.PutUint32(frame, uint32(h.length))
	frame[4] = byte(h.kind)
	binary.LittleEndian.PutUint64(frame[5:], h.id)
}

// startFrame empties b, and leaves room in it for a header.
func startFrame(b []byte) []byte { return append(b[:0], make([]byte, headerBytes)...) }

// appendSized is wire.AppendBytes for a string of under 256 MiB that write appends.
func appendSized(b []byte, write func([]byte) []byte) []byte {
	at := len(b)
	b = write(append(b, 0, 0, 0, 0))
	// This is a varint, padded so that it need not be known beforehand.
	length := len(b) - at - 4
	b[at], b[at+1], b[at+2], b[at+3] = byte(length)|0x80, byte(length>>7)|0x80, byte(length>>14)|0x80, byte(length>>21)
	return b
}

// A frameConn sends and receives frames. One goroutine reads it, and any may send.
type frameConn struct {
	net.Conn
	in *bufio.Reader

	writing sync.Mutex // held to write to Conn
	wake    wake.Signal
	mu      sync.Mutex
	queued  []byte
}

func newFrameConn(conn net.Conn) *frameConn {
	return &frameConn{Conn: conn, in: bufio.NewReaderSize(conn, bufferBytes), wake: wake.New()}
}

func (c *frameConn) readHeader() (header, error) {
	b, err := c.in.Peek(headerBytes)
	if err != nil {
		return header{}, err
	}
	h := header{int(binary.LittleEndian.Uint32(b)), frameType(b[4]), binary.LittleEndian.Uint64(b[5:])}
	if h.length > maxFrameBytes {
		return h, wire.ErrMalformed
	}
	_, err = c.in.Discard(headerBytes)
	return h, err
}

// readBody reads the body of a frame into b's array, or a larger one.
func (c *frameConn) readBody(h header, b []byte) ([]byte, error) {
	b = slices.Grow(b[:0], h.length)[:h.length]
	_, err := io.ReadFull(c.in, b)
	return b, err
}

// send fills in the header of a frame from startFrame, and sends it. A small frame
// is queued, to share a write with others. A failure closes the connection, which
// is how its reader finds out.
func (c *frameConn) send(kind frameType, id uint64, frame []byte) {
	header{len(frame) - headerBytes, kind, id}.put(frame)
	if len(frame) > largeBytes {
		c.write(frame)
	} else {
		c.queue(frame)
	}
}

// signal sends a frame with no body. It never waits.
func (c *frameConn) signal(h header) {
	var frame [headerBytes]byte
	h.put(frame[:])
	c.queue(frame[:])
}

func (c *frameConn) queue(frame []byte) {
	c.mu.Lock()
	first := len(c.queued) == 0
	c.queued = append(c.queued, frame...)
	c.mu.Unlock()
	if first {
		c.wake.Send()
	}
}

// writeQueued writes the queued frames, until done is closed.
func (c *frameConn) writeQueued(done <-chan struct{}) {
	var spare []byte
	for {
		select {
		case <-done:
			return
		case <-c.wake:
		}
		runtime.Gosched() // clients that are ready to run get their frames into this write
		c.mu.Lock()
		frames := c.queued
		c.queued = spare
		c.mu.Unlock()
		c.write(frames)
		spare = reusable(frames, bufferBytes)
	}
}

func (c *frameConn) write(frames []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if _, err := c.Write(frames); err != nil {
		_ = c.Close() // it may be closed already
	}
}

// reusable empties a buffer, or lets go of it if it has grown past most.
func reusable(b []byte, most int) []byte {
	if cap(b) > most {
		return nil
	}
	return b[:0]
}
