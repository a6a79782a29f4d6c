package service

import (
	"net"
	"sync"
)

// Admitting returns a TCP listener whose connections count as clients that take this
// many bytes each. It closes at once those for which there is no room.
func (s *Service) Admitting(l net.Listener, bytes int64) net.Listener {
	return &admitting{l, s, bytes}
}

type admitting struct {
	net.Listener
	service *Service
	bytes   int64
}

func (l *admitting) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.service.Admit(l.bytes) == nil {
			return &admitted{conn.(*net.TCPConn), sync.OnceFunc(func() { l.service.Leave(l.bytes) })}, nil
		}
		_ = conn.Close() // Admit has told the operator
	}
}

type admitted struct {
	*net.TCPConn
	leave func()
}

func (c *admitted) Close() error {
	defer c.leave()
	return c.TCPConn.Close()
}
