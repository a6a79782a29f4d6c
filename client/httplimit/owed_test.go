package httplimit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
)

// A ledger is a go-redis hook that stands in for a server. It admits every call.
type ledger struct {
	mu      sync.Mutex
	charged map[any][]any // the call that each token came with, until it is refunded
	// While it is down, charges still arrive, as they do at a server that answers late.
	down     bool
	finished []string
}

func newLedger(t *testing.T) (*ledger, *client.Client) {
	t.Helper()
	l := &ledger{charged: make(map[any][]any)}
	server := redis.NewClient(&redis.Options{Addr: deadAddress(t)})
	server.AddHook(l)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return l, newClient(t, client.Options{Redis: server, Timeout: time.Minute})
}

func (*ledger) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*ledger) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (l *ledger) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, cmd := range cmds {
			var reply any = []any{int64(1), int64(3), int64(2), int64(0), time.Now().Add(time.Minute).UnixMilli()}
			args := slices.Clone(cmd.Args())
			if i := slices.Index(args, any("ID")); i >= 0 {
				l.charged[args[i+1]] = args
			}
			if args[0] == "RL.SETTLE" && !l.down {
				delete(l.charged, args[2])
				reply = int64(1)
			}
			if args[0] == "RL.FINISH" && !l.down {
				l.finished, reply = append(l.finished, fmt.Sprintln(args...)), int64(1)
			}
			cmd.(interface{ SetVal(any) }).SetVal(reply)
		}
		if l.down {
			return io.EOF
		}
		return nil
	}
}

func (l *ledger) setDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
}

func (l *ledger) charges() (calls []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, args := range l.charged {
		calls = append(calls, fmt.Sprintln(args...))
	}
	return calls
}

func (m *Middleware) refundsOwed() int {
	m.owed.mu.Lock()
	defer m.owed.mu.Unlock()
	return len(m.owed.queue)
}

func TestAnOutageOnlyDelaysARefund(t *testing.T) {
	for name, c := range map[string]struct {
		lateCharge, panics bool
		stay               int
	}{
		"that the server does not get":     {},
		"of a charge that timed out":       {lateCharge: true},
		"unless the response is cut short": {panics: true, stay: 2},
	} {
		t.Run(name, func(t *testing.T) {
			server, limits := newLedger(t)
			m := loginLimits(t, limits)
			h := m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				server.setDown(true)
				if w.WriteHeader(http.StatusOK); c.panics {
					panic(http.ErrAbortHandler)
				}
			}))
			server.setDown(c.lateCharge)
			if c.panics {
				assert.Panics(t, func() { login(h, "192.0.2.1", "ada", "right") })
			} else {
				assert.Contains(t, login(h, "192.0.2.1", "ada", "right"), "200")
			}
			require.NotEmpty(t, server.charges())

			server.setDown(false)
			require.Eventually(t, func() bool { return m.refundsOwed() == 0 }, time.Minute, 5*time.Millisecond)
			assert.Len(t, server.charges(), c.stay)
		})
	}
}

func TestAnOutageOnlyDelaysAFinish(t *testing.T) {
	server, limits := newLedger(t)
	m := newMiddleware(t, Options{Limiter: limits.MustRule("api"), Costs: func(*http.Request) map[string]int64 { return nil }})
	server.setDown(true)
	get(m.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { SetCost(r.Context(), "tokens", 70) })))
	server.setDown(false)
	require.Eventually(t, func() bool { return m.refundsOwed() == 0 }, time.Minute, 5*time.Millisecond)
	require.Len(t, server.finished, 1)
	assert.Contains(t, server.finished[0], "COST tokens 70")
}

func TestOwedRefundsAreBoundedAndEndWithTheClient(t *testing.T) {
	limits, err := client.New(client.Options{URL: "redis://" + deadAddress(t)})
	require.NoError(t, err)
	m := loginLimits(t, limits)
	h := m.Wrap(checkPassword)
	for range maxOwed {
		login(h, "192.0.2.1", "ada", "right")
	}
	assert.Equal(t, maxOwed, m.refundsOwed())
	var log bytes.Buffer
	full := newMiddleware(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	full.owed.queue = make([]owedSettlement, maxOwed)
	full.settleLater(func() error { return nil })
	assert.Contains(t, log.String(), "was not recorded", "what is dropped is logged")
	require.NoError(t, limits.Close())
	assert.Eventually(t, func() bool { return m.refundsOwed() == 0 }, time.Minute, 5*time.Millisecond)
}

func TestARequestThatCountsLeavesNoTokenForTheWholeWindow(t *testing.T) {
	server, limits := newLedger(t)
	login(loginLimits(t, limits).Wrap(checkPassword), "192.0.2.1", "ada", "wrong")
	require.Len(t, server.charges(), 2)
	for _, call := range server.charges() {
		assert.Contains(t, call, "TTL 15m")
	}
}
