//go:build linux

// Package floor is a server that does the least that any could: on one epoll loop,
// it reads a batch, finds where each command ends, and writes a constant decision
// for each. What rlserver takes beyond that is its own work.
package floor

import (
	"bytes"
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"rlserver/bench/internal/rawsys"
)

// Reply answers every command. It is as long as a real decision.
const Reply = "*5\r\n:1\r\n:100\r\n:99\r\n:0\r\n:1800000000000\r\n"

const (
	bufferBytes     = 64 << 10
	shortestCommand = len("*0\r\n")
)

type server struct {
	poller, listener int
	in, replies      []byte
	partial          [][]byte // by descriptor: the start of a command
}

// Serve answers clients on a loopback port. It returns only with an error.
func Serve(port int) error {
	poller, errPoller := unix.EpollCreate1(0)
	listener, errListener := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	s := &server{
		poller: poller, listener: listener,
		in: make([]byte, bufferBytes), replies: bytes.Repeat([]byte(Reply), bufferBytes/shortestCommand),
	}
	if err := cmp.Or(errPoller, errListener,
		unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), // connections inherit it
		unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}),
		unix.Listen(listener, unix.SOMAXCONN),
		s.watch(listener),
	); err != nil {
		return err
	}
	events := make([]unix.EpollEvent, 256)
	for {
		n, err := rawsys.EpollWait(poller, events, -1)
		if err != nil {
			return err
		}
		for _, event := range events[:n] {
			if fd := int(event.Fd); fd == listener {
				err = s.accept()
			} else if s.answer(fd) != nil {
				err = unix.Close(fd)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (s *server) watch(fd int) error {
	return unix.EpollCtl(s.poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

func (s *server) accept() error {
	fd, _, err := unix.Accept(s.listener)
	if err != nil {
		return err
	}
	for len(s.partial) <= fd {
		s.partial = append(s.partial, nil)
	}
	s.partial[fd] = nil
	return s.watch(fd)
}

// answer makes one read and one write.
func (s *server) answer(fd int) error {
	kept := copy(s.in, s.partial[fd])
	if kept == len(s.in) {
		return errors.New("a command is longer than the buffer")
	}
	n, err := rawsys.Receive(fd, s.in[kept:])
	if err != nil {
		return err
	}
	commands, rest := countCommands(s.in[:kept+n])
	s.partial[fd] = append(s.partial[fd][:0], rest...)
	return rawsys.SendAll(fd, s.replies[:commands*len(Reply)])
}

// countCommands counts the whole commands at the start of b, and returns what follows
// them. It goes by the lengths in the headers, and checks nothing else.
func countCommands(b []byte) (commands int, rest []byte) {
	for ; ; commands++ {
		words, at := readHeader(b, 0)
		for ; words > 0 && at <= uint(len(b)); words-- {
			length, start := readHeader(b, at)
			at = start + length + uint(len("\r\n"))
		}
		if at > uint(len(b)) {
			return commands, b
		}
		b = b[at:]
	}
}

// readHeader reads a line such as "*4" or "$14" at b[at:], and returns the offset
// after it, which is past the end of b if the line is not whole.
func readHeader(b []byte, at uint) (n, next uint) {
	for at++; at < uint(len(b)) && b[at] != '\r'; at++ {
		n = n*10 + uint(b[at]-'0')
	}
	return n, at + uint(len("\r\n"))
}
