package httplimit

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/client"
)

const (
	proxy = "10.0.0.1:4000"
	xff   = "X-Forwarded-For: "
)

func identify(t *testing.T, id Identity, r *http.Request) string {
	t.Helper()
	return newMiddleware(t, Options{Identity: id, Logger: slog.New(slog.DiscardHandler)}).Key(r)
}

func TestOneCallerInEverySpellingOfItsAddress(t *testing.T) {
	for want, addresses := range map[string][]string{
		"ip:2001:db8:0:1::/64": {"[2001:db8:0:1::1]:1", "[2001:db8:0:1::2]:2", "2001:DB8:0:1:ffff::"},
		"ip:192.0.2.1":         {"192.0.2.1:1", "[::ffff:192.0.2.1]:2", "[::ffff:c000:201]:3", "192.0.2.1", "::ffff:192.0.2.1"},
		"ip:192.0.2.2":         {"[::ffff:192.0.2.2]:1"},
		"ip:fe80::/64":         {"[fe80::1%eth0]:1", "fe80::2%any"},
		"ip:unknown":           {"", "@", "example.com:80", "192.0.2.01", "user:ada"},
	} {
		for _, address := range addresses {
			assert.Equal(t, want, identify(t, Identity{}, from(address)), address)
			assert.Equal(t, want, identify(t, Identity{TrustedProxies: 1}, from(proxy, xff+address)), address)
		}
	}
}

func TestIPv6PrefixIsASetting(t *testing.T) {
	r := from("[2001:db8:0:1::1]:1")
	assert.Equal(t, "ip:2001:db8::/48", identify(t, Identity{IPv6Prefix: 48}, r))
	assert.Equal(t, "ip:2001:db8:0:1::1/128", identify(t, Identity{IPv6Prefix: 128}, r))
	assert.Equal(t, "ip:192.0.2.1", identify(t, Identity{IPv6Prefix: 8}, from("[::ffff:192.0.2.1]:1")))
}

func TestForwardingHeadersAreBelievedOnlyAsTold(t *testing.T) {
	var (
		one, two = Identity{TrustedProxies: 1}, Identity{TrustedProxies: 2}
		ranges   = Identity{TrustedRanges: []string{"10.0.0.0/8", "192.0.2.7"}}
		header   = Identity{Header: "cf-connecting-ip"}
		both     = Identity{Header: "CF-Connecting-IP", TrustedRanges: ranges.TrustedRanges}
	)
	const cf, direct = "CF-Connecting-IP: ", "203.0.113.9:1"
	for _, tc := range []struct {
		name string
		id   Identity
		r    *http.Request
		want string
	}{
		{"ignored by default", Identity{}, from(proxy, xff+"1.1.1.1", cf+"1.1.1.1", "X-Real-IP: 1.1.1.1", "Forwarded: for=1.1.1.1"), "10.0.0.1"},
		{"a port", one, from(proxy, xff+"198.51.100.7:50001"), "198.51.100.7"},
		{"a port after a forged entry", one, from(proxy, xff+"10.9.9.9, 198.51.100.7:50002"), "198.51.100.7"},
		{"a port on IPv6", one, from(proxy, xff+"[2001:db8::1]:443"), "2001:db8::/64"},
		{"a forged line", one, from(proxy, xff+"1.1.1.1", xff+"198.51.100.7"), "198.51.100.7"},
		{"no header", one, from(proxy), "unknown"},
		{"two proxies", two, from(proxy, xff+"1.1.1.1, 198.51.100.7, 10.0.0.2"), "198.51.100.7"},
		{"too few entries", two, from(proxy, xff+"1.1.1.1"), "unknown"},
		{"ranges", ranges, from(proxy, xff+"1.1.1.1, 198.51.100.7, 192.0.2.7, 10.1.1.1"), "198.51.100.7"},
		{"ranges, mapped peer", ranges, from("[::ffff:10.0.0.1]:1", xff+"198.51.100.7"), "198.51.100.7"},
		{"ranges, past the proxy", ranges, from(direct, xff+"1.1.1.1"), "203.0.113.9"},
		{"ranges, unknown peer", ranges, from("@", xff+"1.1.1.1"), "unknown"},
		{"ranges, rubbish on the way", ranges, from(proxy, xff+"1.1.1.1, rubbish"), "unknown"},
		{"ranges, a caller inside them", ranges, from(proxy, xff+"10.2.2.2, 10.1.1.1"), "10.2.2.2"},
		{"ranges, no header", ranges, from(proxy, "Forwarded: for=1.1.1.1"), "unknown"},
		{"Forwarded", Identity{Header: "forwarded"}, from(proxy, xff+"1.1.1.1", "Forwarded: for=1.1.1.1, for=198.51.100.7"), "198.51.100.7"},
		{"Forwarded, two proxies", Identity{Header: "Forwarded", TrustedProxies: 2}, from(proxy, "Forwarded: for=1.1.1.1,for=198.51.100.7", "Forwarded: for=10.0.0.2"), "198.51.100.7"},
		{"Forwarded, ranges", Identity{Header: "Forwarded", TrustedRanges: ranges.TrustedRanges}, from(proxy, `Forwarded: for="[2001:db8::1]:1", for=10.0.0.2`), "2001:db8::/64"},
		{"Forwarded, missing", Identity{Header: "Forwarded"}, from(proxy, xff+"1.1.1.1"), "unknown"},
		{"CloudFront", Identity{Header: "CloudFront-Viewer-Address"}, from(proxy, "CloudFront-Viewer-Address: 2001:db8:0:1:2:3:4:5:46532"), "2001:db8:0:1::/64"},
		{"one header", header, from(proxy, cf+"198.51.100.7", xff+"1.1.1.1"), "198.51.100.7"},
		{"one header, missing", header, from(proxy, xff+"1.1.1.1"), "unknown"},
		{"one header from a proxy", both, from(proxy, cf+"198.51.100.7"), "198.51.100.7"},
		{"one header past the proxy", both, from(direct, cf+"1.1.1.1"), "203.0.113.9"},
	} {
		assert.Equal(t, "ip:"+tc.want, identify(t, tc.id, tc.r), tc.name)
	}
}

func TestUserNeverCollidesWithAnAddress(t *testing.T) {
	id := Identity{User: func(r *http.Request) string { return r.Header.Get("User") }}
	for user, want := range map[string]string{
		"": "ip:192.0.2.1", "ada": "user:ada", "192.0.2.1": "user:192.0.2.1", "ip:192.0.2.1": "user:ip:192.0.2.1",
	} {
		assert.Equal(t, want, identify(t, id, from("192.0.2.1:1", "User: "+user)))
	}
}

func TestInvalidIdentityNamesTheCause(t *testing.T) {
	for want, id := range map[string]Identity{
		"invalid IPv6Prefix 129":    {IPv6Prefix: 129},
		"invalid TrustedProxies -1": {TrustedProxies: -1},
		"cannot be combined":        {TrustedProxies: 1, TrustedRanges: []string{"10.0.0.0/8"}},
		"10.0.0.0/33":               {TrustedRanges: []string{"10.0.0.0/33"}},
		"keep Header":               {TrustedProxies: 2, Header: "X-Real-IP"},
		"want a header's name":      {Header: "X-Real-IP:"},
	} {
		_, err := New(Options{Identity: id, Logger: slog.New(slog.DiscardHandler)})
		assert.ErrorContains(t, err, want)
	}
}

func TestMissingAddressIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	m := newMiddleware(t, Options{Identity: Identity{Header: "Forwarded"}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	m.Key(from(proxy, "Forwarded: for=198.51.100.7"))
	assert.Empty(t, log.String())
	for range 3 {
		m.Key(from(proxy, xff+"1.1.1.1", "Forwarded: for=_hidden"))
	}
	assert.Equal(t, 1, strings.Count(log.String(), "\n"))
	assert.Contains(t, log.String(), `header=Forwarded value="for=_hidden"`)
	assert.NotContains(t, log.String(), "X-Forwarded-For", "the caller may have written that")
}

func TestRefusingAnUntrustedProxyIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	h := newMiddleware(t, Options{
		Limiter: frozenClient(t).MustLimiter("p", client.Sliding(0, "1m")),
		Logger:  slog.New(slog.NewTextHandler(&log, nil)),
	}).Wrap(hello)
	serve(h, from(proxy))
	serve(h, from("203.0.113.9:1", xff+"1.1.1.1"))
	assert.Empty(t, log.String())
	for range 3 {
		serve(h, from(proxy, xff+"1.1.1.1"))
	}
	assert.Equal(t, 1, strings.Count(log.String(), "looks like a proxy"))
}
