package interop

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

// A nameServer answers for the names that it has been given, in one search domain.
type nameServer struct {
	domain string
	ips    sync.Map // netip.Addr, by nameFor
}

// A nameFor is a full name, as the machine at an IP address sees it, or as any does if that is empty.
type nameFor struct{ name, asker string }

// startNameServer makes a new server that of every machine. It is for inOwnNetwork.
func startNameServer(t *testing.T, domain string) *nameServer {
	t.Helper()
	require.Equal(t, 1, os.Getpid(), "this must not change the resolver of a real machine")
	conn, err := net.ListenPacket("udp", switchIP+":53")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	config := filepath.Join(t.TempDir(), "resolv.conf")
	require.NoError(t, os.WriteFile(config, []byte("nameserver "+switchIP+"\nsearch "+domain+"\noptions ndots:5\n"), 0o600))
	require.NoError(t, syscall.Mount(config, "/etc/resolv.conf", "", syscall.MS_BIND, ""))

	s := &nameServer{domain: domain}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			if reply, err := s.answer(packet[:n], from.(*net.UDPAddr).IP.String()); err == nil {
				_, _ = conn.WriteTo(reply, from) // the resolver asks again
			}
		}
	}()
	return s
}

func (s *nameServer) publish(name, ip string) { s.publishFor("", name, ip) }

// publishFor gives one machine an answer of its own, as a cache would.
func (s *nameServer) publishFor(asker, name, ip string) {
	s.ips.Store(nameFor{name + "." + s.domain + ".", asker}, netip.MustParseAddr(ip))
}

func (s *nameServer) lookUp(name, asker string) (ip any, known bool) {
	if ip, known = s.ips.Load(nameFor{name, asker}); known {
		return ip, true
	}
	return s.ips.Load(nameFor{name: name})
}

func (s *nameServer) answer(query []byte, asker string) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return nil, err
	}
	m.Response, m.Authoritative = true, true
	for _, q := range m.Questions {
		switch ip, known := s.lookUp(q.Name.String(), asker); {
		case !known:
			m.RCode = dnsmessage.RCodeNameError
		case q.Type == dnsmessage.TypeA:
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: ip.(netip.Addr).As4()},
			})
		}
	}
	return m.Pack()
}
