package web

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/acl"
)

func TestWhoMaySeeThePage(t *testing.T) {
	const ok, unauthorized, forbidden = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
	const password = "hunter:2é"
	locked := Config{Users: acl.WithPassword(password, slog.New(slog.DiscardHandler)), Exposed: true}
	for name, c := range map[string]struct {
		config               Config
		host, user, password string
		want                 int
		advice               string
	}{
		"localhost":                {host: "LocalHost", want: ok},
		"an IPv4 address":          {host: "127.0.0.1:9379", want: ok},
		"an IPv6 address":          {host: "[::1]:9379", want: ok},
		"a name":                   {host: "site.example:9379", want: forbidden, advice: "localhost or an IP address"},
		"a name like localhost":    {host: "localhost.example", want: forbidden},
		"a name like an address":   {host: "127.0.0.1.example", want: forbidden},
		"exposed with no password": {config: Config{Exposed: true}, want: forbidden, advice: "Set --requirepass"},
		"no password given":        {config: locked, want: unauthorized},
		"an empty password":        {config: locked, user: "default", want: unauthorized},
		"part of the password":     {config: locked, user: "default", password: "hunter", want: unauthorized},
		"the password":             {config: locked, user: "default", password: password, want: ok},
		"any user, at any name":    {config: locked, host: "site.example", user: "ada", password: password, want: ok},
	} {
		t.Run(name, func(t *testing.T) {
			h := showing(&fakeSource{refused: []engine.KeyCount{{Key: "login:ada", Count: 1}}}, c.config)
			ask := func(path string) (code int, challenge, body string) {
				r := request(http.MethodGet, path)
				if r.Host = cmp.Or(c.host, r.Host); c.user != "" {
					r.SetBasicAuth(c.user, c.password)
				}
				w := answer(h, r)
				return w.Code, w.Header().Get("WWW-Authenticate"), w.Body.String()
			}
			for _, path := range pagePaths {
				code, challenge, body := ask(path)
				assert.Equal(t, c.want, code, path)
				assert.Equal(t, c.want == unauthorized, challenge != "", path)
				assert.Contains(t, body, c.advice, path)
				if c.want != ok {
					assert.NotContains(t, body, "login:ada", path)
				}
			}
			for _, path := range openPaths {
				code, _, body := ask(path)
				assert.Equal(t, ok, code, path)
				assert.NotContains(t, body, "login:ada", path)
			}
		})
	}
}

func TestWhichUsersMaySeeThePage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users.acl")
	require.NoError(t, os.WriteFile(path, []byte(`
		user default on nopass +ping
		user team on >p ~team:* +rl.top
		user app on >p ~* +@ratelimit
		user open on nopass ~* +@all`), 0o600))
	users := acl.WithPassword("", slog.New(slog.DiscardHandler))
	_, err := users.Open(path)
	require.NoError(t, err)
	whose := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "for ", acl.FromContext(r.Context()).Name())
	})

	for _, c := range []struct {
		credentials, host string
		exposed           bool
		want              string
	}{
		{credentials: "team:p", host: "site.example", exposed: true, want: "200 for team"},
		{credentials: "team:wrong", want: "401 Give"},
		{credentials: "nobody:p", want: "401 Give"},
		{credentials: "app:p", want: "401 The status page is for users that may run RL.TOP"},
		{want: "401 The status page is for users that may run RL.TOP"},
		{credentials: "open:", want: "200 for open"},
		{credentials: "open:guess", exposed: true, want: "401 Give"},
		{credentials: "open:guess", host: "site.example", want: "401 Give"},
	} {
		r := request(http.MethodGet, "/")
		r.Host = cmp.Or(c.host, r.Host)
		if name, password, given := strings.Cut(c.credentials, ":"); given {
			r.SetBasicAuth(name, password)
		}
		w := answer(Config{Users: users, Exposed: c.exposed}.guard(whose), r)
		assert.Contains(t, fmt.Sprint(w.Code, " ", w.Body), c.want, c)
	}
}

func TestThePagesOwnPollsDoNotPromptForAPassword(t *testing.T) {
	r := request(http.MethodGet, "/")
	r.Header.Set("X-Requested-With", "fetch")
	w := answer(New(Config{Users: acl.WithPassword("p", nil)}), r)
	assert.Equal(t, http.StatusUnauthorized, w.Code)
	assert.Empty(t, w.Header().Get("WWW-Authenticate"))
}
