package server

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/command"
	"rlserver/internal/resptest"
)

func TestAClientIsNotEvictedWhileTheCommandsBehindItsAuthRun(t *testing.T) {
	f := newFixture(t, setup{Password: password, MaxClients: 1, HandshakeTimeout: time.Hour})
	marker := "marker"
	for engine.KeyOf([]byte(marker)).Lock() == engine.KeyOf([]byte("slow")).Lock() {
		marker += "+"
	}
	// While the key is locked the batch cannot end, as with a slow disk.
	locked, released := make(chan struct{}), make(chan struct{})
	unlock := sync.OnceFunc(func() { close(released) })
	defer unlock()
	go f.engine.Use("slow", func(*engine.Tx, engine.Key) error { //nolint:errcheck // it returns this nil
		close(locked)
		<-released
		return nil
	})
	<-locked

	member := f.dial()
	member.Send(fmt.Sprintf("AUTH %s\r\nSET %s 1\r\nINCR slow\r\n", password, marker))
	require.Eventually(t, func() (isSet bool) {
		err := f.engine.Use(marker, func(tx *engine.Tx, k engine.Key) (err error) {
			_, isSet, err = tx.Get(k)
			return err
		})
		return err == nil && isSet
	}, resptest.Patience, time.Millisecond)

	assert.Equal(t, "-ERR max number of clients reached", f.dial().Receive().String())
	unlock()
	for _, want := range []string{"+OK", "+OK", "1"} {
		assert.Equal(t, want, member.Receive().String())
	}
}

func TestAClientThatWasEvictedBeforeItsAuthRanIsChargedNothing(t *testing.T) {
	f := newFixture(t, setup{Password: password})
	c := newOffline(f.Server)
	c.Client = addressOnly{}
	c.onLogin = func() error { return errEvicted }
	require.ErrorIs(t, c.feed(fmt.Appendf(nil, "AUTH %s\r\nINCR n\r\n", password)), errEvicted)

	other := f.dial()
	assert.Equal(t, "+OK", other.Do("AUTH "+password))
	assert.Equal(t, "0", other.Do("EXISTS n"))
}

// addressOnly is the part of a client that AUTH needs.
type addressOnly struct{ command.Client }

func (addressOnly) RemoteAddr() string { return "a test" }
