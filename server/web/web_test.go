package web

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	openPaths = []string{"/healthz", "/readyz", "/metrics"}
	pagePaths = []string{"/", "/status.json", "/key.json?key=a", "/assets/status.js"}
)

func TestAliveThroughoutAndReadyOnlyWhenTheSourceIs(t *testing.T) {
	h := New(Config{})
	expect := func(code int, reason string) {
		t.Helper()
		assert.Equal(t, http.StatusOK, get(h, "/healthz").Code)
		ready := get(h, "/readyz")
		assert.Equal(t, code, ready.Code)
		assert.Contains(t, ready.Body.String(), reason)
	}
	expect(http.StatusServiceUnavailable, "loading")

	source := new(fakeSource)
	h.Show(source)
	expect(http.StatusOK, "ready")

	source.status.NotReady = errors.New("the server is stopping")
	expect(http.StatusServiceUnavailable, "stopping")
	assert.Zero(t, source.statusCalls, "a probe takes no lock of the engine's")
}

func TestEveryPathIsReadOnlyAndUncached(t *testing.T) {
	h := showing(new(fakeSource), Config{})
	for _, path := range append(pagePaths, openPaths...) {
		for method, want := range map[string]int{
			http.MethodGet:    http.StatusOK,
			http.MethodHead:   http.StatusOK,
			http.MethodPost:   http.StatusMethodNotAllowed,
			http.MethodDelete: http.StatusMethodNotAllowed,
		} {
			w := answer(h, request(method, path))
			assert.Equal(t, want, w.Code, "%s %s", method, path)
			assert.Equal(t, "no-store", w.Header().Get("Cache-Control"), "%s %s", method, path)
			assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", "%s %s", method, path)
		}
	}
	assert.Equal(t, http.StatusNotFound, get(h, "/web.go").Code)
}
