package httplimit

import (
	"net/http"

	"rlserver/internal/clientip"
)

// Every key starts with a tag for its kind, so that no user can choose a name
// that is counted as an address.
const (
	userTag    = "user:"
	addressTag = "ip:"
	customTag  = "key:"
)

// Identity says how callers are told apart. The zero value uses the socket's peer
// and ignores forwarding headers, which anyone can write.
//
// Callers whose address cannot be found share one count, and a warning is logged.
type Identity struct {
	// User returns the authenticated user, or "" to use the address.
	User func(*http.Request) string

	// Header names the header in which the proxy gives the caller's address. It
	// must be one that the proxy writes, or callers can choose their address.
	//
	// X-Forwarded-For and Forwarded (RFC 7239) are lists, which are read from the
	// right. Any other, such as CF-Connecting-IP or CloudFront-Viewer-Address,
	// holds one address. With TrustedProxies or TrustedRanges, the default is
	// X-Forwarded-For.
	Header string
	// TrustedProxies is the number of proxies that every request comes through.
	// The address is that many from the right of the list. Like Header by itself,
	// it is safe only if no request can bypass the proxies.
	TrustedProxies int
	// TrustedRanges are the proxies' addresses, such as "10.0.0.0/8" or
	// "192.0.2.7". The header is read only if the peer is one of them, and the
	// address is then the last in the list that is not.
	TrustedRanges []string

	// IPv6Prefix is how many bits of an IPv6 address identify a caller. It
	// defaults to 64, since even a home connection is given a whole /64.
	IPv6Prefix int
}

func (id *Identity) resolver() (*clientip.Resolver, error) {
	return clientip.New(clientip.Config{
		TrustedProxies: id.TrustedProxies, TrustedRanges: id.TrustedRanges, Header: id.Header, IPv6Prefix: id.IPv6Prefix,
	})
}

// A keyFunc is [Options.Key] or [KeyLimiter.Key].
type keyFunc = func(r *http.Request, identity string) string

// Key returns the key that r is counted under: "key:" and the result of
// [Options.Key], else "user:" and the user, else "ip:" and the address. Give it
// to [client.Limiter.Ban] to shut a caller out.
func (m *Middleware) Key(r *http.Request) string { return m.keyBy(m.opts.Key, r) }

func (m *Middleware) keyBy(custom keyFunc, r *http.Request) string {
	identity := m.identify(r)
	if custom != nil {
		if key := custom(r, identity); key != "" {
			return customTag + key
		}
	}
	return identity
}

func (m *Middleware) identify(r *http.Request) string {
	if m.opts.Identity.User != nil {
		if user := m.opts.Identity.User(r); user != "" {
			return userTag + user
		}
	}
	return m.addressKey(r)
}

func (m *Middleware) addressKey(r *http.Request) string {
	key, found := m.resolver.Key(addressTag, r.RemoteAddr, r.Header)
	if !found {
		m.logUnknownAddress(r)
	}
	return key
}
