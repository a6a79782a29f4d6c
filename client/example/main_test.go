package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/engine/enginetest"
)

func TestAllowsFiveFailedLoginsAndSixtyOfTheRest(t *testing.T) {
	limits, err := client.New(client.Options{Clock: new(enginetest.Clock)})
	require.NoError(t, err)
	defer limits.Close()
	handler, err := newHandler(limits, 1)
	require.NoError(t, err)

	admitted := func(method, path, caller string) (n int) {
		for range 100 {
			w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
			r.Header.Set("X-Forwarded-For", caller)
			if handler.ServeHTTP(w, r); w.Code != http.StatusTooManyRequests {
				n++
			}
		}
		return n
	}
	assert.Equal(t, 5, admitted(http.MethodPost, "/login", "198.51.100.7"))
	assert.Equal(t, 60, admitted(http.MethodGet, "/login", "198.51.100.7"))
	assert.Equal(t, 5, admitted(http.MethodPost, "/login", "198.51.100.8"))
}

func TestEverySpellingOfAnAccountSharesOneCount(t *testing.T) {
	limits, err := client.New(client.Options{Clock: new(enginetest.Clock)})
	require.NoError(t, err)
	defer limits.Close()
	handler, err := newHandler(limits, 0)
	require.NoError(t, err)

	callers := 0
	try := func(account, password string) int {
		form := url.Values{"account": {account}, "password": {password}}
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(form.Encode()))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		callers++
		r.RemoteAddr = "198.51.100." + strconv.Itoa(callers) + ":1"
		handler.ServeHTTP(w, r)
		return w.Code
	}
	for _, name := range []string{"zoe@example.com", "Zoe@example.com", " zoe@example.com\r\n", "ZOE@EXAMPLE.COM", "\uff5aoe@example.com"} {
		assert.Equal(t, http.StatusOK, try(name, "secret"))
		assert.Equal(t, http.StatusUnauthorized, try(name, "guess"))
		assert.Equal(t, http.StatusUnauthorized, try(name, "guess"))
	}
	assert.Equal(t, http.StatusTooManyRequests, try("zOe@example.com", "guess"))
	assert.Equal(t, http.StatusOK, try("ada@example.com", "secret"))
}
