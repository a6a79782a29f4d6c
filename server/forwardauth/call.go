package forwardauth

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"

	"rlserver/engine"
	"rlserver/internal/httppath"
	"rlserver/internal/limiter"
	"rlserver/internal/logging"
	"rlserver/rules"
)

// The headers in which a proxy describes a request, in net/http's canonical form.
const (
	methodHeader = "X-Forwarded-Method"
	targetHeader = "X-Forwarded-Uri"
	hostHeader   = "X-Forwarded-Host"
)

// maxKeptBytes is the largest buffer that a call keeps for the next request.
const maxKeptBytes = 8 << 10

// A call finds the keys of one request after another. Once its buffers have
// grown, it allocates nothing for an ordinary request.
type call struct {
	warnings *logging.Throttled
	uses     uint

	check   limiter.Check
	names   []byte // of check's keys
	address []byte
}

func (c *call) reset() {
	c.check.Forget()
	if c.names = c.names[:0]; cap(c.names) > maxKeptBytes {
		c.names = nil
	}
}

// A description is what a proxy says of the visitor's request, beside its headers.
type description struct{ method, target, host string }

// findKeys sets c.check.Keys.
//
// nginx, Caddy and Traefik ask at /auth, and describe the request in headers that
// they overwrite. Envoy uses the visitor's method, and puts its path below /auth.
// There the headers may be a visitor's own, or those of a proxy that was given a
// longer path. So both descriptions are matched to routes, and the keys of both are charged.
func (c *call) findKeys(inForce *rules.Rules, r *http.Request) {
	forwarded := description{lastValue(r.Header, methodHeader), lastValue(r.Header, targetHeader), lastValue(r.Header, hostHeader)}
	if r.URL.Path != prefix {
		sent := cmp.Or(r.URL.RawPath, r.URL.EscapedPath())
		c.addRoutes(inForce, r.Header, description{r.Method, strings.TrimPrefix(sent, prefix), r.Host})
		if forwarded.target == "" {
			return
		}
	} else if forwarded.method == "" || forwarded.target == "" {
		c.warnings.Warn("/auth may miss a request's route: have the proxy set "+methodHeader+" and "+targetHeader, "proxy", r.RemoteAddr)
	}
	forwarded.method, forwarded.host = cmp.Or(forwarded.method, r.Method), cmp.Or(forwarded.host, r.Host)
	c.addRoutes(inForce, r.Header, forwarded)
}

// addRoutes adds the keys of the route of each reading of the path. Servers
// disagree on a path such as /api/..%2Fstatic, and an odd one must not swap a
// strict limit for a lax one.
func (c *call) addRoutes(inForce *rules.Rules, h http.Header, d description) {
	resolved, others := httppath.InterpretTarget(d.target)
	c.addKeys(inForce.Route(d.method, resolved), h, d.host)
	for i, path := range others {
		if path != resolved && !slices.Contains(others[:i], path) { // most readings agree, and each tries every route
			c.addKeys(inForce.Route(d.method, path), h, d.host)
		}
	}
}

// addKeys adds the keys of a route, which may be nil. Applications read either the
// first or the last of a repeated header, so both are charged.
func (c *call) addKeys(route *rules.Route, h http.Header, host string) {
	if route == nil {
		return
	}
	var found bool
	c.address, found = route.Addresses.Append(c.address[:0], "", h)
	for i := range route.Keys {
		visitor := rules.Visitor{Address: c.address, Host: host, Header: h}
		byAddress, ambiguous := c.addKey(&route.Keys[i], &visitor)
		if ambiguous {
			visitor.Last = true
			c.addKey(&route.Keys[i], &visitor)
		}
		if byAddress && !found {
			c.warnings.Warn("/auth counts visitors together, as their address is unknown: check the proxy's X-Forwarded-For and the route's trusted_proxies",
				"route", route.Match)
		}
	}
}

// addKey adds a key unless the call has it already. It returns what KeyTemplate.Append does.
func (c *call) addKey(template *rules.KeyTemplate, visitor *rules.Visitor) (byAddress, ambiguous bool) {
	names, byAddress, ambiguous := template.Append(c.names, visitor)
	name := names[len(c.names):]
	if !slices.ContainsFunc(c.check.Keys, func(s limiter.Subject) bool { return bytes.Equal(s.Key.Name(), name) }) {
		c.names, c.check.Keys = names, append(c.check.Keys, limiter.Subject{Key: engine.KeyOf(name)})
	}
	return byAddress, ambiguous
}

// lastValue returns the value that a proxy wrote, even if it kept a visitor's before it.
func lastValue(h http.Header, name string) string {
	values := h[name]
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}
