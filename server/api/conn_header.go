package api

import (
	"bytes"
	"errors"
	"io"
	"time"
)

const (
	// While net/http reads a header, it takes about this much for each byte and each line.
	headerByteCost, headerLineCost = 3, 128
	// freeHeaderBytes of that are counted as part of the connection.
	freeHeaderBytes = 16 << 10
	// lingerTimeout is the time for a client to read the refusal of its header.
	lingerTimeout = time.Second
)

// errEvicted fails the reads of an evicted connection. Unlike a timeout, it makes net/http
// answer 400, which a proxy does not take for an outage.
var errEvicted = errors.New("the connection was dropped to make room for newer ones")

func (c *conn) expectHeader(timeout time.Duration) {
	if c.headerCost > freeHeaderBytes {
		c.listener.lobby.releaseHeader(c)
		c.headerMemory.Set(0)
	}
	c.headerCost = 0
	c.inHeader.Store(true)
	c.readBy.Store(c.listener.after(timeout))
}

// Read counts a large header in the lobby, since it arrives before its token is checked.
func (c *conn) Read(p []byte) (int, error) {
	if !c.hasRead {
		c.hasRead = true
		c.listener.lobby.startGrace(c)
	}
	if c.evicted.Load() {
		return 0, errEvicted
	}
	n, err := c.tcpConn.Read(p)
	if n > 0 && c.inHeader.Load() {
		c.countHeader(p[:n])
	}
	if c.evicted.Load() {
		return 0, errEvicted
	}
	return n, err
}

func (c *conn) countHeader(part []byte) {
	if c.headerCost == 0 {
		c.readBy.Store(c.listener.after(readTimeout))
	}
	c.headerCost += headerByteCost*len(part) + headerLineCost*bytes.Count(part, []byte("\n"))
	if c.headerCost > freeHeaderBytes {
		c.listener.lobby.growHeader(c, int64(c.headerCost-freeHeaderBytes))
	}
}

// refuseHeader interrupts the reading of a request. Any goroutine may call it.
func (c *conn) refuseHeader() {
	c.lingers.Store(true)
	c.evicted.Store(true)
	// These calls fail only if the connection is closed already.
	_ = c.SetReadDeadline(time.Now())
	_ = c.SetWriteDeadline(time.Now().Add(lingerTimeout))
}

// Close first discards the rest of a refused header. Closing a socket with unread
// bytes resets it, and the client might lose the refusal.
func (c *conn) Close() error {
	if c.lingers.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.tcpConn) // it ends when the client closes, or at the deadline
	}
	return c.tcpConn.Close()
}
