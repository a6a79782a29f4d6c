package peer

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var derivedKeys sync.Map // by secret, since deriving one is slow

// giveSecrets gives a network the secrets that are the words of a text.
func giveSecrets(t *testing.T, n *Network, secrets string) {
	t.Helper()
	var ring keyring
	for secret := range strings.FieldsSeq(secrets) {
		if _, ok := derivedKeys.Load(secret); !ok {
			k, err := deriveKey(secret, "one process")
			require.NoError(t, err)
			derivedKeys.Store(secret, k)
		}
		k, _ := derivedKeys.Load(secret)
		ring = append(ring, k.(*key))
	}
	n.keys.Store(&ring)
}

// echoes reports whether a greet stream, whose greeting has been read, still carries bytes.
func echoes(t *testing.T, conn net.Conn) bool {
	t.Helper()
	require.NotNil(t, conn)
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // on a closed connection, the write fails too
	if _, err := conn.Write([]byte{1}); err != nil {
		return false
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err == nil
}

func openStream(t *testing.T, n *Network, addr string) net.Conn {
	t.Helper()
	conn, err := greet.Dial(t.Context(), n, addr, "x")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.ReadFull(conn, make([]byte, 1))
	require.NoError(t, err)
	return conn
}

// outlastGrace runs as many checks as a connection with no proof survives.
func outlastGrace(t *testing.T, networks ...*Network) {
	t.Helper()
	for range graceChecks {
		for _, n := range networks {
			n.sendProofs(t.Context())
			n.closeUnproven(slog.New(slog.DiscardHandler))
		}
	}
}

func TestTwoEndsNeedShareOnlyOneSecret(t *testing.T) {
	listener, _ := newNetwork(t, "a", supported)
	dialler, _ := newNetwork(t, "a", supported)
	addr, _ := serve(t, listener)
	rings := []string{"a", "b", "a b", "b a", "c a", "b c"}
	for _, accepted := range rings {
		for _, dialled := range rings {
			giveSecrets(t, listener, accepted)
			giveSecrets(t, dialler, dialled)
			conn, err := greet.Dial(t.Context(), dialler, addr, "x")
			if !strings.ContainsAny(accepted, strings.ReplaceAll(dialled, " ", "")) {
				assert.ErrorIs(t, err, ErrWrongSecret, "%s dials %s", dialled, accepted)
			} else if assert.NoError(t, err, "%s dials %s", dialled, accepted) {
				assert.NoError(t, conn.Close())
			}
		}
	}
}

func TestAConnectionOutlivesItsSecretOnlyIfBothEndsKnowTheNext(t *testing.T) {
	listener, _ := newNetwork(t, "old", supported)
	dialler, _ := newNetwork(t, "old", supported)
	addr, _ := serve(t, listener)
	// A step is the dialler's secrets and the listener's.
	for name, c := range map[string]struct {
		steps    [][2]string
		survives bool
	}{
		"the dialler goes first":   {[][2]string{{"new old", "old"}, {"new old", "old new"}, {"new", "old new"}, {"new", "new"}}, true},
		"the listener goes first":  {[][2]string{{"old", "new old"}, {"old new", "new old"}, {"old new", "new"}, {"new", "new"}}, true},
		"both change at once":      {[][2]string{{"new", "new"}}, true},
		"the dialler is left out":  {[][2]string{{"old", "old new"}, {"old guess", "new"}}, false},
		"the listener is left out": {[][2]string{{"old new", "old"}, {"new", "old guess"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			giveSecrets(t, dialler, "old")
			giveSecrets(t, listener, "old")
			conn := openStream(t, dialler, addr)
			for _, step := range c.steps {
				assert.True(t, echoes(t, conn), "before %q", step)
				giveSecrets(t, dialler, step[0])
				giveSecrets(t, listener, step[1])
				outlastGrace(t, dialler, listener)
			}
			assert.Equal(t, c.survives, echoes(t, conn))
		})
	}
}

func TestAProofCountsOnlyForTheEndThatMadeIt(t *testing.T) {
	listener, _ := newNetwork(t, "old", supported)
	dialler, _ := newNetwork(t, "old", supported)
	addr, _ := serve(t, listener)
	giveSecrets(t, listener, "old")
	conn := openStream(t, dialler, addr)
	giveSecrets(t, dialler, "old guess")
	giveSecrets(t, listener, "old new")
	listeners, err := proveCall.Do(t.Context(), dialler, addr, dialler.proofsByAddr()[addr])
	require.NoError(t, err)
	require.NotEmpty(t, listeners)
	_, err = proveCall.Do(t.Context(), dialler, addr, listeners)
	require.NoError(t, err)

	giveSecrets(t, listener, "new")
	outlastGrace(t, listener)
	assert.False(t, echoes(t, conn))
}

func TestOneUnchangedSecretNeedsNoProofsAndClosedConnectionsAreForgotten(t *testing.T) {
	n, _ := newNetwork(t, "s", supported)
	addr, _ := serve(t, n)
	conn := openStream(t, n, addr)
	assert.Empty(t, n.proofsByAddr())
	require.NoError(t, conn.Close())
	assert.Eventually(t, func() bool {
		n.conns.mu.Lock()
		defer n.conns.mu.Unlock()
		return len(n.conns.byID) == 0
	}, time.Minute, time.Millisecond)
}
