package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestUnauthenticatedClientsKeepNobodyOut(t *testing.T) {
	f := newFixture(t, setup{Password: password, MaxClients: 2, HandshakeTimeout: time.Hour})
	member := f.dial()
	assert.Equal(t, "+OK", member.Do("AUTH "+password))
	assert.Equal(t, "+PONG", member.Do("PING"))
	silent, wrong := f.dial(), f.dial()
	assert.Contains(t, wrong.Do("AUTH wrong-horse"), "-WRONGPASS")
	silent.RequireClosed()

	late := f.dial()
	assert.Equal(t, "+OK", late.Do("AUTH "+password))
	assert.Equal(t, "+PONG", late.Do("PING"))
	wrong.RequireClosed()

	assert.Equal(t, "-ERR max number of clients reached", f.dial().Receive().String())
	assert.Equal(t, "+PONG", member.Do("PING"))
}
