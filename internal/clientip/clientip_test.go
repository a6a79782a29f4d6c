package clientip

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// resolve returns the key of a request from a proxy that sent one header.
func resolve(t *testing.T, c Config, value string) string {
	t.Helper()
	c.IPv6Prefix = 128
	r, err := New(c)
	require.NoError(t, err)
	key, _ := r.Key("", "10.0.0.1:4000", http.Header{r.Header(): {value}})
	return strings.TrimSuffix(key, "/128")
}

func TestForwarded(t *testing.T) {
	for value, want := range map[string]string{
		`for=192.0.2.60;proto=http;by=203.0.113.43`:  "192.0.2.60",
		`proto=https; For="192.0.2.60:4711"`:         "192.0.2.60",
		`for="[2001:db8:cafe::17]"`:                  "2001:db8:cafe::17",
		`for="[2001:db8:cafe::17]:4711"`:             "2001:db8:cafe::17",
		`for="[2001:db8:cafe::17]:_port"`:            "2001:db8:cafe::17",
		`for=2001:db8:cafe::17`:                      "2001:db8:cafe::17",
		`for="unclosed, for=192.0.2.60`:              "192.0.2.60",
		`for=192.0.2.60;host="a,for=1.1.1.1;b"`:      "192.0.2.60",
		`for=192.0.2.60;host="a\",for=1.1.1.1;b=\\"`: "192.0.2.60",
		`for=192.0.2.60;host=a;for=1.1.1.1`:          "unknown",
		`for=1.1.1.1, for=_hidden`:                   "unknown",
		`for=1.1.1.1, for=unknown`:                   "unknown",
		`for=1.1.1.1, proto=https`:                   "unknown",
		`192.0.2.60`:                                 "unknown",
		``:                                           "unknown",
	} {
		assert.Equal(t, want, resolve(t, Config{Header: "Forwarded"}, value), value)
	}
}

func TestCloudFrontEndsWithAPort(t *testing.T) {
	for value, want := range map[string]string{
		"198.51.100.10:46532":        "198.51.100.10",
		"2001:db8:0:1:2:3:4:5:46532": "2001:db8:0:1:2:3:4:5",
		"2001:db8::1:46532":          "2001:db8::1",
		"2001:db8::a:b:c:d:443":      "2001:db8::a:b:c:d",
		"2001:db8:::443":             "2001:db8::",
		"[2001:db8::1]:443":          "2001:db8::1",
		"198.51.100.10":              "198.51.100.10",
		":443":                       "unknown",
	} {
		assert.Equal(t, want, resolve(t, Config{Header: "CloudFront-Viewer-Address"}, value), value)
	}
}

func TestHeaderWithOneAddress(t *testing.T) {
	for value, want := range map[string]string{
		" 198.51.100.10 ":            "198.51.100.10",
		"2001:db8::1:443":            "2001:db8::1:443",
		"2001:db8:0:1:2:3:4:5:46532": "2001:db8:0:1:2:3:4:5",
		"1.1.1.1, 198.51.100.10":     "unknown",
		"1.1.1.1:1, 198.51.100.10":   "unknown",
		"0.0.0.0":                    "unknown",
	} {
		assert.Equal(t, want, resolve(t, Config{Header: "True-Client-IP"}, value), value)
	}
}

func TestRangesInEverySpelling(t *testing.T) {
	for _, text := range []string{"10.0.0.1", " 10.0.0.0/8 ", "10.9.9.9/8", "::ffff:10.0.0.0/104", "::ffff:10.0.0.1"} {
		assert.Equal(t, "198.51.100.7", resolve(t, Config{TrustedRanges: []string{text}}, "198.51.100.7, 10.0.0.1"), text)
	}
}

func FuzzClientCannotChooseItsAddress(f *testing.F) {
	for _, seed := range []string{"", "1.1.1.1,", "[::1", `"`, `\`, `for="1.1.1.1`, `a",for=1.1.1.1;b="`, "10.0.0.9, 10.0.0.8"} {
		f.Add(seed, seed)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, forged, host string) {
		for header, appended := range map[string]string{
			xForwardedFor: ", 198.51.100.7, 10.0.0.2",
			forwarded:     `, for=198.51.100.7;host="` + quote.Replace(host) + `", host="` + quote.Replace(host) + `";for="10.0.0.2:1"`,
		} {
			assert.Equal(t, "198.51.100.7", resolve(t, Config{Header: header, TrustedProxies: 2}, forged+appended))
			assert.Equal(t, "198.51.100.7", resolve(t, Config{Header: header, TrustedRanges: []string{"10.0.0.0/8"}}, forged+appended))
		}
	})
}

func FuzzKeyIsCanonical(f *testing.F) {
	for _, seed := range []string{"", "1.1.1.1:1", "[::1]:2", "::ffff:1.1.1.1", "fe80::1%eth0", `for="[::2]:_a"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, header := range []string{xForwardedFor, forwarded, cloudFront, "X-Real-IP"} {
			key := resolve(t, Config{Header: header}, value)
			assert.Equal(t, key, resolve(t, Config{Header: "X-Real-IP"}, key), header)
		}
	})
}
