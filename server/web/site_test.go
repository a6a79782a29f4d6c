package web

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/acl"
	"rlserver/internal/resptest"
	"rlserver/internal/service"
	"rlserver/rules"
	"rlserver/server"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	// admin may see everything.
	admin = acl.WithPassword("", quiet).Anonymous()
)

// A site is a real server and its page, on a clock that stands still.
type site struct {
	*resptest.Client
	t       *testing.T
	service *service.Service
	page    *Handler
	user    string // who looks at the page; its password is its name
}

// A siteSetup has the text of the rules and the ACL file. Every field may be left zero.
type siteSetup struct {
	rules, users string
	maxMemory    int64
	maxClients   int
}

func newSite(t *testing.T, setup siteSetup) *site {
	t.Helper()
	t.Parallel() // these tests mostly wait for a snapshot to go stale
	e := engine.New(engine.Options{Clock: new(enginetest.Clock), Memory: engine.NewMemory(setup.maxMemory)})
	t.Cleanup(e.Close)
	config, pageConfig := service.Config{MaxClients: setup.maxClients, Logger: quiet}, Config{}
	var err error
	if setup.rules != "" {
		config.Rules, err = rules.Open(fileOf(t, setup.rules))
		require.NoError(t, err)
	}
	if setup.users != "" {
		pageConfig.Users = usersOf(t, setup.users)
	}
	svc := service.New(e, config)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	srv := server.New(svc, server.Config{})
	go srv.Serve(listener, nil)
	t.Cleanup(func() { assert.NoError(t, srv.Shutdown(context.Background())) })
	return &site{Client: resptest.Dial(t, "tcp", listener.Addr().String()), t: t, service: svc, page: showing(svc, pageConfig)}
}

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func usersOf(t *testing.T, text string) *acl.Users {
	t.Helper()
	users := acl.WithPassword("", quiet)
	_, err := users.Open(fileOf(t, text))
	require.NoError(t, err)
	return users
}

// repeat sends a command that must not fail.
func (s *site) repeat(times int, words ...string) {
	s.t.Helper()
	for range times {
		require.NotRegexp(s.t, "^-", s.Call(words...).String(), words)
	}
}

func (s *site) get(path string) *httptest.ResponseRecorder {
	r := request(http.MethodGet, path)
	if s.user != "" {
		r.SetBasicAuth(s.user, s.user)
	}
	return answer(s.page, r)
}

func (s *site) snapshot() (snap snapshot) {
	w := s.get("/status.json")
	require.NoError(s.t, json.Unmarshal(w.Body.Bytes(), &snap), w.Body)
	return snap
}

func (s *site) lookUp(key string) (page keyPage) {
	s.t.Helper()
	w := s.get("/key.json?key=" + url.QueryEscape(key))
	require.NoError(s.t, json.Unmarshal(w.Body.Bytes(), &page), w.Body)
	return page
}

// awaitState returns the first snapshot that is in a state.
func (s *site) awaitState(state string) (snap snapshot) {
	s.t.Helper()
	for deadline := time.Now().Add(resptest.Patience); ; time.Sleep(20 * time.Millisecond) {
		if snap = s.snapshot(); snap.State == state {
			return snap
		}
		require.True(s.t, time.Now().Before(deadline), "the page is not %s: %+v", state, snap.Problems)
	}
}
