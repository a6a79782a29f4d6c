package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
)

// A listener accepts clients, who must speak TLS if tls is set.
type listener struct {
	net.Listener
	tls *tls.Config
}

// listen opens everything that opts ask for, or nothing.
func listen(opts *options, tlsConfig *tls.Config) (listeners []listener, err error) {
	ips, err := resolve(opts)
	if err != nil {
		return nil, err
	}
	fail := func(err error) ([]listener, error) {
		closeAll(listeners)
		return nil, err
	}

	for _, port := range []struct {
		flag   string
		number uint16
		tls    *tls.Config
	}{{"--port", opts.Port, nil}, {"--tls-port", opts.TLSPort, tlsConfig}} {
		if port.number == 0 {
			continue
		}
		for _, ip := range ips {
			l, err := listenTCP(ip, port.number, port.flag)
			if err != nil {
				return fail(err)
			}
			listeners = append(listeners, listener{l, port.tls})
		}
	}
	if opts.UnixSocket != "" {
		l, err := listenUnix(opts.UnixSocket)
		if err != nil {
			return fail(fmt.Errorf("cannot use --unixsocket: %w", err))
		}
		listeners = append(listeners, listener{Listener: l})
	}
	return listeners, nil
}

func closeAll(listeners []listener) {
	for _, l := range listeners {
		_ = l.Close() // fails only if it is closed already
	}
}

// resolve returns the addresses of --bind, if it is safe to listen on them.
func resolve(opts *options) ([]*net.IPAddr, error) {
	if len(opts.hosts()) == 0 {
		return nil, errors.New("--bind is empty: give an address, such as 127.0.0.1")
	}
	var ips []*net.IPAddr
	for _, host := range opts.hosts() {
		ip, err := net.ResolveIPAddr("ip", strings.Trim(host, "[]"))
		if err != nil {
			return nil, fmt.Errorf("--bind takes an address of this machine, with no port: %w", err)
		}
		if !ip.IP.IsLoopback() && opts.open() && opts.ProtectedMode == "yes" {
			return nil, fmt.Errorf("--bind %s would let anyone who can reach this machine use and reset every limit. "+
				"Set --requirepass (or RLSERVER_REQUIREPASS), or an --aclfile in which no user has nopass; "+
				"or require client certificates with --tls-ca-cert-file and --port 0; "+
				"or, on a network that you trust, pass --protected-mode no", host)
		}
		if !slices.ContainsFunc(ips, func(other *net.IPAddr) bool { return other.String() == ip.String() }) {
			ips = append(ips, ip)
		}
	}
	return ips, nil
}

// open reports whether some port admits clients that prove nothing. If only passwords
// prevent that, no reload may take them away from now on.
func (o *options) open() bool {
	return (o.Port != 0 || o.TLSPort != 0 && o.TLSCACertFile == "") && !o.keepGuarded()
}

func listenTCP(ip *net.IPAddr, port uint16, flag string) (net.Listener, error) {
	// Plain "tcp" would make 0.0.0.0 listen on every IPv6 address too.
	network := "tcp6"
	if ip.IP.To4() != nil {
		network = "tcp4"
	}
	l, err := net.ListenTCP(network, &net.TCPAddr{IP: ip.IP, Zone: ip.Zone, Port: int(port)})
	switch {
	case err == nil:
		return l, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%w: stop what is using it (Redis, or another rlserver?) or choose another %s", err, flag)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("%w: choose a %s of 1024 or more", err, flag)
	}
	return nil, fmt.Errorf("%w: --bind must be an address of this machine", err)
}

func listenUnix(path string) (net.Listener, error) {
	// A killed server leaves its socket behind. Nothing else is removed.
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket: choose another path", path)
		}
		conn, err := net.Dial("unix", path)
		if err == nil {
			return nil, errors.Join(fmt.Errorf("a server is listening on %s: stop it, or choose another path", path), conn.Close())
		}
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return nil, err
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	// Changing the mode afterwards would leave a moment in which it is wider.
	defer syscall.Umask(syscall.Umask(0o117))
	return net.Listen("unix", path)
}
