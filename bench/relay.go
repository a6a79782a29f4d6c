//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// relayDelay is what a relay adds in each direction.
	relayDelay = time.Millisecond
	// behindRelay is the loopback address on which a node listens when a relay has its port on 127.0.0.1.
	behindRelay = "127.0.0.2"
)

// serveRelay passes each connection on to the same port of behindRelay, with a delay.
// It does the work of netem, which needs privileges and is not in every kernel.
func serveRelay(port int) error {
	l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	for {
		near, err := l.Accept()
		if err != nil {
			return err
		}
		far, err := net.Dial("tcp", fmt.Sprint(behindRelay, ":", port))
		if err != nil {
			_ = near.Close() // the node has not started, and its peer will dial again
			continue
		}
		go copyLate(far, near)
		go copyLate(near, far)
	}
}

// copyLate writes each piece that it reads relayDelay later, and goes on reading meanwhile.
func copyLate(to, from net.Conn) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 256)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(relayDelay)}
		}
	}()
	defer to.Close()
	for p := range pieces {
		// Go's timers would round the wait up to a whole millisecond.
		for wait := time.Until(p.due); wait > 0; wait = time.Until(p.due) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil) // a signal only cuts it short
		}
		_, _ = to.Write(p.data) // if that end is gone, the other copyLate closes from
	}
}
