package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type expressApp struct{ *exampleApp }

// startExpress runs a copy of examples/express that can import only what its package.json names.
func startExpress(t *testing.T, redisURL func(*exampleApp) string) expressApp {
	t.Helper()
	dir := copyExample(t, "express")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "node_modules"), 0o700))
	for name, version := range readPackage(t, dir).Dependencies {
		installed, err := filepath.Abs(filepath.Join("node/node_modules", name))
		require.NoError(t, err)
		require.Equal(t, "^"+readPackage(t, installed).Version, version, "the example names the %s that it is tested with", name)
		require.NoError(t, os.Symlink(installed, filepath.Join(dir, "node_modules", name)))
	}
	a := newExampleApp(t, dir)
	a.launch(redisURL(a), "node", filepath.Join(dir, "app.js"))
	return expressApp{a}
}

type nodePackage struct {
	Version      string            `json:"version"`
	Dependencies map[string]string `json:"dependencies"`
}

func readPackage(t *testing.T, dir string) (p nodePackage) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "package.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &p))
	return p
}

func (a expressApp) hello(user string) exampleReply {
	return a.send(http.MethodGet, "/api/hello", "", http.Header{"Authorization": {"Bearer " + user + "-key"}})
}

func (a expressApp) login(name, password, ip string) exampleReply {
	body := fmt.Sprintf(`{"name":%q,"password":%q}`, name, password)
	return a.send(http.MethodPost, "/login", body, http.Header{"X-Forwarded-For": {ip}})
}

func TestExpressExample(t *testing.T) {
	a := startExpress(t, (*exampleApp).lossyURL)

	t.Run("each plan has its limit", func(t *testing.T) {
		for left := int64(9); left >= 0; left-- {
			reply := a.hello("ada")
			require.Equal(t, http.StatusOK, reply.status)
			assert.Equal(t, left, reply.number(t, "X-RateLimit-Remaining"))
		}
		refusal := a.hello("ada")
		assert.Equal(t, http.StatusTooManyRequests, refusal.status)
		assert.EqualValues(t, 10, refusal.number(t, "X-RateLimit-Limit"))
		assert.Zero(t, refusal.number(t, "X-RateLimit-Remaining"))
		assert.InDelta(t, 55, refusal.number(t, "Retry-After"), 5)
		assert.InDelta(t, time.Now().Unix()+60, refusal.number(t, "X-RateLimit-Reset"), 10)
		assert.EqualValues(t, 100, a.hello("bob").number(t, "X-RateLimit-Limit"))
	})

	t.Run("a ban with no end has no Retry-After", func(t *testing.T) {
		require.Equal(t, "+OK", a.server.dial().Do("RL.BAN api:ada FOREVER"))
		refusal := a.hello("ada")
		assert.Equal(t, http.StatusTooManyRequests, refusal.status)
		assert.Empty(t, refusal.header.Values("Retry-After"))
	})

	t.Run("only failed logins count, and they lock the account", func(t *testing.T) {
		require.Equal(t, http.StatusUnauthorized, a.login("ada", "wrong", "192.0.2.1").status)
		for range 6 {
			require.Equal(t, http.StatusOK, a.login("ada", "ada-password", "192.0.2.1").status)
		}
		guesses := statusesAtOnce(12, func() exampleReply { return a.login(" ADA", "wrong", "192.0.2.2") })
		assert.Equal(t, map[int]int{http.StatusUnauthorized: 4, http.StatusTooManyRequests: 8}, guesses)
		refusal := a.login("ada", "ada-password", "192.0.2.3")
		assert.Equal(t, http.StatusTooManyRequests, refusal.status)
		assert.InDelta(t, 3595, refusal.number(t, "Retry-After"), 5)
	})

	t.Run("a network's failures count over all accounts", func(t *testing.T) {
		for i := range 20 {
			require.Equal(t, http.StatusUnauthorized, a.login(fmt.Sprint("user", i), "wrong", fmt.Sprint("2001:db8::", i)).status)
		}
		assert.Equal(t, http.StatusTooManyRequests, a.login("bob", "bob-password", "2001:db8::ffff").status)
		assert.Equal(t, http.StatusOK, a.login("bob", "bob-password", "2001:db8:0:1::1").status)
	})

	t.Run("a command whose reply is lost is charged once", func(t *testing.T) {
		a.loseReplies.Store(true)
		assert.Equal(t, http.StatusUnauthorized, a.login("bob", "wrong", "192.0.2.4").status)
		assert.Equal(t, http.StatusOK, a.login("bob", "bob-password", "::ffff:192.0.2.4").status)
		assert.EqualValues(t, 3, a.lostReplies.Load(), "two checks and a refund")
		assert.Equal(t, "1", a.used("login:user:bob"))
		assert.Equal(t, "1", a.used("login:ip:192.0.2.4"))
	})
}

func TestExpressExampleInAnOutage(t *testing.T) {
	a := startExpress(t, func(a *exampleApp) string { return a.server.url() })
	guess := func() exampleReply { return a.login("ada", "wrong", "192.0.2.1") }
	awaitRecovery := func() {
		pollUntil(t, "the API is back", func() bool { return a.hello("bob").status == http.StatusOK })
	}
	require.Equal(t, map[int]int{http.StatusUnauthorized: 3}, statusesAtOnce(3, guess))

	a.signalServer(syscall.SIGSTOP)
	requireUnavailable(t, 10, guess)
	a.signalServer(syscall.SIGCONT)
	awaitRecovery()

	a.signalServer(syscall.SIGKILL)
	requireUnavailable(t, 10, func() exampleReply { return a.login("ada", "ada-password", "192.0.2.1") })
	a.restartServer()
	awaitRecovery()

	assert.Equal(t, map[int]int{http.StatusUnauthorized: 2, http.StatusTooManyRequests: 3}, statusesAtOnce(5, guess),
		"the three failures count, and no attempt that got a 503 does")
}
