package socket

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
)

// A Direct is a Conn that reads and writes by this package's cheaper system calls,
// for a library that does its own buffering. The "http" table of bench shows the gain.
type Direct struct {
	Conn
	raw syscall.RawConn

	reading, writing sync.Mutex // guard in and out
	in, out          attempt
}

// NewDirect wraps nc.
func NewDirect(nc net.Conn) (*Direct, error) {
	conn, raw, err := withRaw(nc)
	if err != nil {
		return nil, err
	}
	d := &Direct{Conn: conn, raw: raw}
	d.in.do, d.out.do = d.in.read, d.out.write
	return d, nil
}

func withRaw(nc net.Conn) (Conn, syscall.RawConn, error) {
	conn, ok := nc.(Conn)
	if !ok {
		return nil, nil, fmt.Errorf("%T is not a TCP or Unix connection", nc)
	}
	raw, err := conn.SyscallConn()
	return conn, raw, err
}

// Read leaves the end of the stream for the Conn to report. A reset may look the same.
func (d *Direct) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	d.reading.Lock()
	defer d.reading.Unlock()
	n, err := d.in.try(d.raw.Read, p)
	if n > 0 {
		return n, nil
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		failed.Op = "read" // by which net/http knows that the request was not at fault
		return 0, failed
	}
	return d.Conn.Read(p)
}

// Write leaves it to the Conn to wait for room, and to report an error.
func (d *Direct) Write(p []byte) (int, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	sent, _ := d.out.try(d.raw.Write, p)
	if sent == len(p) {
		return sent, nil
	}
	n, err := d.Conn.Write(p[sent:])
	return sent + n, err
}

// An attempt carries one read or write through syscall.RawConn. A closure would
// allocate on every call.
type attempt struct {
	do  func(fd uintptr) (done bool)
	p   []byte
	n   int
	err error
}

// read waits until the socket has something to report.
func (a *attempt) read(fd uintptr) (done bool) {
	a.n, a.err = read(fd, a.p)
	return !errors.Is(a.err, syscall.EAGAIN)
}

// write sends as much as the kernel has room for.
func (a *attempt) write(fd uintptr) (done bool) {
	a.n, a.err = write(fd, a.p)
	return true
}

// try runs the attempt on p through a RawConn's Read or Write, and returns how many bytes it moved.
func (a *attempt) try(through func(func(fd uintptr) bool) error, p []byte) (int, error) {
	a.p = p
	err := through(a.do)
	a.p = nil
	switch {
	case err != nil:
		return 0, err
	case a.err == nil:
		return a.n, nil
	case errors.Is(a.err, syscall.EAGAIN), errors.Is(a.err, syscall.EINTR):
		return 0, nil
	}
	return 0, a.err
}
