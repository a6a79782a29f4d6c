package rules

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"rlserver/internal/ascii"
	"rlserver/internal/clientip"
	"rlserver/internal/httppath"
)

const (
	// maxRoutes is low because routes are tried one by one.
	maxRoutes         = 1000
	maxRouteKeys      = 8
	maxTrustedProxies = 100
)

// A Route names the keys that an HTTP request is counted under.
type Route struct {
	// Match is the method and the path, as the file spells them.
	Match string
	// Keys are all charged, or none. With no keys, requests are not limited.
	Keys []KeyTemplate
	// Addresses finds the client's address.
	Addresses *clientip.Resolver

	matcher        httppath.Matcher
	trustedProxies int
	line           int
}

// Routes returns every route, in the file's order. It may be called on nil.
func (rs *Rules) Routes() []*Route {
	if rs == nil {
		return nil
	}
	return rs.routes
}

// Route returns the first route for a method and a path from httppath.Interpret, or nil.
func (rs *Rules) Route(method, path string) *Route {
	for _, route := range rs.routes {
		if route.matcher.Matches(method, path) {
			return route
		}
	}
	return nil
}

func (r *Route) equal(other *Route) bool {
	return r.trustedProxies == other.trustedProxies &&
		slices.EqualFunc(r.Keys, other.Keys, func(a, b KeyTemplate) bool { return a.source == b.source })
}

// A routeDefinition is a route as the file has it.
type routeDefinition struct {
	line           int
	fieldLines     map[string]int
	match          value
	keys           []value
	trustedProxies int
}

// routeField reads a line under [[routes]].
func (p *parser) routeField(name string, right *unstable.Node) error {
	d, field := &p.routes[len(p.routes)-1], strings.ToLower(name)
	if earlier, twice := d.fieldLines[field]; twice {
		return fmt.Errorf("the route has %s on line %d already: start each route with [[routes]]", field, earlier)
	}
	d.fieldLines[field] = p.line
	var ok bool
	switch field {
	case "match":
		if right.Kind != unstable.String {
			return errors.New(`match needs one text in quotes, such as "POST /login" or "/api/*"`)
		}
		d.match = value{string(right.Data), p.line}
	case "keys":
		if d.keys, ok = p.values(right); !ok || len(d.keys) > maxRouteKeys {
			return fmt.Errorf(`keys needs a list of up to %d keys in quotes, such as ["login:$ip"]`, maxRouteKeys)
		}
	case "trusted_proxies":
		n, err := strconv.Atoi(string(right.Data))
		if err != nil || n < 1 || n > maxTrustedProxies {
			return fmt.Errorf("trusted_proxies needs a number from 1 to %d: 1 is the last address in X-Forwarded-For, and 2 the one before it", maxTrustedProxies)
		}
		d.trustedProxies = n
	default:
		return fmt.Errorf("a route has match, keys and trusted_proxies, not %q: a rule belongs under [rules]", name)
	}
	return nil
}

// defineRoutes needs the rules to be defined already.
func (rs *Rules) defineRoutes(definitions []routeDefinition) error {
	if len(definitions) > maxRoutes {
		return atLine(definitions[maxRoutes].line, fmt.Errorf("a file has up to %d routes", maxRoutes))
	}
	for i := range definitions {
		route, err := rs.newRoute(&definitions[i])
		if err != nil {
			return err
		}
		rs.routes = append(rs.routes, route)
	}
	return nil
}

func (rs *Rules) newRoute(d *routeDefinition) (*Route, error) {
	switch {
	case d.fieldLines["match"] == 0:
		return nil, atLine(d.line, errors.New(`the route needs a line such as match = "POST /login"`))
	case d.fieldLines["keys"] == 0:
		return nil, atLine(d.line, errors.New(`the route needs a line such as keys = ["login:$ip"], or keys = [] for no limit`))
	}
	words := strings.Fields(d.match.text)
	route := &Route{Match: strings.Join(words, " "), trustedProxies: d.trustedProxies, line: d.match.line}
	var err error
	if route.matcher, err = newMatcher(words); err != nil {
		return nil, atLine(route.line, fmt.Errorf("match %s: %w", ascii.Quote([]byte(route.Match)), err))
	}
	if route.Addresses, err = clientip.New(clientip.Config{TrustedProxies: d.trustedProxies}); err != nil {
		return nil, atLine(d.line, err)
	}
	for _, v := range d.keys {
		key, err := parseKeyTemplate(v)
		if err == nil && !rs.canMatch(&key) {
			err = fmt.Errorf(`no rule can match it: under [rules], add a line such as %q = "100/minute"`, key.pattern())
		}
		if err != nil {
			return nil, atLine(v.line, fmt.Errorf("the key %s: %w", ascii.Quote([]byte(v.text)), err))
		}
		route.Keys = append(route.Keys, key)
	}
	return route, nil
}

func newMatcher(words []string) (httppath.Matcher, error) {
	switch len(words) {
	case 1:
		return httppath.NewMatcher("", words[0])
	case 2:
		return httppath.NewMatcher(words[0], words[1])
	default:
		return httppath.Matcher{}, errors.New(`want a path, or one method and a path, such as "POST /login"`)
	}
}
