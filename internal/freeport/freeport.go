// Package freeport picks loopback ports for the servers that tests and benchmarks start.
//
// Listening on port 0 and closing the listener is racy: the system may give that
// port to another socket before the server binds it. So ports come from below the
// ephemeral range, and each is reserved by binding the UDP port of the same number,
// which other processes see too.
package freeport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

const firstPort, firstEphemeralPort = 20000, 32768

// A Port is a loopback TCP port that Reserve gives to nobody else until Release,
// so that a server can stop and start on it.
type Port struct {
	Number int
	claim  *net.UDPConn
}

// Reserve returns a port that nothing listens on.
func Reserve() (port *Port, err error) {
	for range 100 {
		if port, err = reserve(firstPort + rand.IntN(firstEphemeralPort-firstPort)); err == nil {
			return port, nil
		}
	}
	return nil, fmt.Errorf("no port is free: %w", err)
}

func reserve(number int) (*Port, error) {
	loopback := net.IPv4(127, 0, 0, 1)
	claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: number})
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: number})
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		return nil, errors.Join(err, claim.Close())
	}
	return &Port{number, claim}, nil
}

// Addr returns the host and port.
func (p *Port) Addr() string { return p.claim.LocalAddr().String() }

// Release ends the reservation.
func (p *Port) Release() { _ = p.claim.Close() } // it can only be closed already
