// Package clientip finds the address of an HTTP request's client behind trusted
// proxies, and gives it one canonical spelling.
//
// A client can write any forwarding header, and proxies append to what it wrote.
// So headers are read from the right, and never past the first entry that a
// trusted proxy did not write.
package clientip

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// The headers with a syntax of their own, in net/http's canonical form.
const (
	xForwardedFor = "X-Forwarded-For"
	forwarded     = "Forwarded"
	cloudFront    = "Cloudfront-Viewer-Address"
)

const (
	defaultIPv6Prefix = 64
	ipv6Bits          = 128
	mappedPrefixBits  = 96 // of ::ffff:0:0/96
)

// Config has the meaning of the same fields of httplimit.Identity. The zero value
// trusts no proxy.
type Config struct {
	TrustedProxies int
	TrustedRanges  []string
	Header         string
	IPv6Prefix     int
}

// A Resolver is a validated Config. It is safe for concurrent use.
type Resolver struct {
	header     string // "" if no header is trusted
	hops       int
	ranges     []netip.Prefix
	ipv6Prefix int
}

// New returns a Resolver, or what is wrong with c.
func New(c Config) (*Resolver, error) {
	r := &Resolver{
		header:     http.CanonicalHeaderKey(c.Header),
		hops:       max(1, c.TrustedProxies),
		ipv6Prefix: cmp.Or(c.IPv6Prefix, defaultIPv6Prefix),
	}
	if c.TrustedProxies > 0 || len(c.TrustedRanges) > 0 {
		r.header = cmp.Or(r.header, xForwardedFor)
	}
	switch {
	case c.IPv6Prefix < 0 || c.IPv6Prefix > ipv6Bits:
		return nil, fmt.Errorf("invalid IPv6Prefix %d: want 1 to %d bits", c.IPv6Prefix, ipv6Bits)
	case c.TrustedProxies < 0:
		return nil, fmt.Errorf("invalid TrustedProxies %d: want 0 or more", c.TrustedProxies)
	case c.TrustedProxies > 0 && len(c.TrustedRanges) > 0:
		return nil, errors.New("TrustedProxies cannot be combined with TrustedRanges")
	case strings.ContainsAny(c.Header, ":, \t\r\n"):
		return nil, fmt.Errorf("invalid Header %q: want a header's name", c.Header)
	case r.hops > 1 && !r.readsList():
		return nil, fmt.Errorf("invalid TrustedProxies %d: %s holds one address, so keep Header and leave out TrustedProxies", r.hops, c.Header)
	}
	for _, text := range c.TrustedRanges {
		prefix, err := parseRange(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("invalid TrustedRanges: %w", err)
		}
		r.ranges = append(r.ranges, prefix)
	}
	return r, nil
}

// parseRange reads a CIDR range or one address.
func parseRange(s string) (netip.Prefix, error) {
	if !strings.Contains(s, "/") {
		addr, err := netip.ParseAddr(s)
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), err
	}
	prefix, err := netip.ParsePrefix(s)
	if prefix.Addr().Is4In6() && prefix.Bits() >= mappedPrefixBits {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedPrefixBits)
	}
	return prefix, err
}

// Header returns the name of the trusted header, or "" if there is none.
func (r *Resolver) Header() string { return r.header }

// Key returns prefix followed by the client's IPv4 address or IPv6 network, given
// the socket's peer and the request's headers. If the address is missing or
// malformed, "unknown" takes its place and found is false.
func (r *Resolver) Key(prefix, remoteAddr string, h http.Header) (key string, found bool) {
	// An IPv4 peer needs no formatting, since netip accepts only its canonical
	// spelling. See BenchmarkAdmitted in httplimit.
	if colon := strings.LastIndexByte(remoteAddr, ':'); r.header == "" && colon > 0 && remoteAddr[0] != '[' {
		if peer, _ := netip.ParseAddr(remoteAddr[:colon]); peer.Is4() {
			return prefix + remoteAddr[:colon], true
		}
	}
	buf := append(make([]byte, 0, 64), prefix...) // on the stack
	buf, found = r.Append(buf, remoteAddr, h)
	return string(buf), found
}

// Append is Key for a prefix in a buffer.
func (r *Resolver) Append(b []byte, remoteAddr string, h http.Header) (key []byte, found bool) {
	switch addr := r.resolve(remoteAddr, h); {
	case addr.Is4():
		return addr.AppendTo(b), true
	case addr.Is6():
		return netip.PrefixFrom(addr, r.ipv6Prefix).Masked().AppendTo(b), true
	default:
		return append(b, "unknown"...), false
	}
}

// resolve returns the client's address, or the zero Addr.
func (r *Resolver) resolve(remoteAddr string, h http.Header) netip.Addr {
	if r.header == "" || len(r.ranges) > 0 {
		if peer := parseAddress(remoteAddr); r.header == "" || !r.trusts(peer) {
			return peer
		}
	}
	lines := h[r.header]
	switch {
	case len(lines) == 0:
		return netip.Addr{}
	case r.readsList():
		return r.resolveList(lines)
	case r.header == cloudFront:
		return parseAddressWithPort(strings.TrimSpace(lines[len(lines)-1]))
	default:
		return parseAddress(strings.TrimSpace(lines[len(lines)-1]))
	}
}

// resolveList walks the hops from the nearest, and stops at the first that is not
// a trusted proxy. If all are in the trusted ranges, the furthest is the client.
func (r *Resolver) resolveList(lines []string) netip.Addr {
	cutLast := cutLastAddress
	if r.header == forwarded {
		cutLast = cutLastForwarded
	}
	var addr netip.Addr
	hops := 0
	for _, line := range slices.Backward(lines) {
		for more := true; more; {
			line, addr, more = cutLast(line)
			if hops++; hops >= r.hops && !r.trusts(addr) {
				return addr
			}
		}
	}
	if hops < r.hops {
		return netip.Addr{}
	}
	return addr
}

func (r *Resolver) readsList() bool { return r.header == xForwardedFor || r.header == forwarded }

func (r *Resolver) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(r.ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// IgnoresProxy reports whether a request seems to have come through a proxy on a
// private network, although none is trusted.
func (r *Resolver) IgnoresProxy(remoteAddr string, h http.Header) bool {
	if r.header != "" || h[xForwardedFor] == nil && h[forwarded] == nil {
		return false
	}
	peer := parseAddress(remoteAddr)
	return peer.IsPrivate() || peer.IsLoopback()
}
