package web

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAUserWhoseNameHasAColonMaySeeThePage(t *testing.T) {
	h := showing(&fakeSource{}, Config{Users: usersOf(t, "user team:ops on >p:q ~* +@all")})
	for password, want := range map[string]int{"p:q": http.StatusOK, "wrong": http.StatusUnauthorized} {
		r := request(http.MethodGet, "/")
		r.SetBasicAuth("team:ops", password)
		assert.Equal(t, want, answer(h, r).Code, password)
	}
}
