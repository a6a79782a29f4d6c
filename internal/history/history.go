// Package history is for tests under faults. It has porcupine check that one exact
// count for each key could have given all the replies. That rules out admitting too
// much, refusing too soon, and losing a charge that was acknowledged.
//
// A History has clients of its own, which spend limits through every node of a
// cluster. An Account has a fuller model of one key, and its caller makes the calls.
package history

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const (
	clients = 6
	// replyTimeout is short, so that the clients of a paused node move on.
	replyTimeout = 2 * time.Second
)

// A History is clients at work, and what they have been told.
type History struct {
	addrs   func() []string
	start   time.Time
	key     atomic.Int64 // the one being spent; the next takes over when it refuses
	stop    context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	operations []porcupine.Operation
	errors     map[string]int
	decidedAt  time.Time // when the latest call that was decided was sent
}

// Record starts the clients. addrs returns the nodes that they may use.
func Record(tb testing.TB, seed uint64, addrs func() []string) *History {
	tb.Helper()
	h := &History{addrs: addrs, start: time.Now(), errors: make(map[string]int)}
	var ctx context.Context
	ctx, h.stop = context.WithCancel(tb.Context())
	for id := range clients {
		h.running.Go(func() { h.spend(ctx, id, rand.New(rand.NewPCG(seed, uint64(id)))) })
	}
	tb.Cleanup(h.running.Wait)
	return h
}

func (h *History) spend(ctx context.Context, id int, rng *rand.Rand) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		addrs := h.addrs()
		conn, err := net.DialTimeout("tcp", addrs[(id+rng.IntN(2))%len(addrs)], replyTimeout)
		if err != nil {
			continue
		}
		in := bufio.NewReader(conn)
		// Calls reach back to earlier keys, where a lost charge would show.
		for i := 0; i < 50 && ctx.Err() == nil && h.ask(conn, in, call{max(0, h.key.Load()-int64(rng.IntN(5)/4*rng.IntN(4))), rng.IntN(5) == 0}); i++ {
			time.Sleep(time.Duration(rng.IntN(4)) * time.Millisecond)
		}
		_ = conn.Close()
	}
}

// ask makes a call and notes it, and reports whether it was decided.
func (h *History) ask(conn net.Conn, in *bufio.Reader, c call) bool {
	words := []string{[]string{"RL.SLIDING", "RL.FIXED"}[c.key%2], fmt.Sprint("spent:", c.key), strconv.Itoa(limit), "1d"}
	if c.peek {
		words = append(words, "PEEK")
	}
	sent := time.Now()
	_ = conn.SetDeadline(sent.Add(replyTimeout)) // a closed connection fails below
	_, _ = io.WriteString(conn, resptest.Encode(words...))
	reply, err := resptest.Read(in)
	op := porcupine.Operation{Input: c, Call: int64(sent.Sub(h.start)), Output: outcome{uncertain: true}, Return: math.MaxInt64}

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil || reply.Kind != '*' {
		code, _, _ := strings.Cut(reply.Text, " ")
		if h.errors[code]++; code != "CLUSTERDOWN" && !c.peek { // which promises that nothing ran
			h.operations = append(h.operations, op)
		}
		return false
	}
	remaining, _ := strconv.Atoi(reply.Items[2].Text)
	op.Output, op.Return = outcome{allowed: reply.Items[0].Text == "1", remaining: remaining}, int64(time.Since(h.start))
	if h.operations = append(h.operations, op); remaining == 0 {
		h.key.CompareAndSwap(c.key, c.key+1)
	}
	if sent.After(h.decidedAt) {
		h.decidedAt = sent
	}
	return true
}

// AwaitDecision waits until a call that was sent from now on is decided.
func (h *History) AwaitDecision(tb testing.TB) {
	tb.Helper()
	now := time.Now()
	require.Eventually(tb, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.decidedAt.After(now)
	}, resptest.Patience, time.Millisecond, "nothing is being decided")
}

// Check stops the clients, reads every key once more, and checks all the replies.
// It returns the errors by their codes, with lost connections under "".
func (h *History) Check(tb testing.TB) map[string]int {
	tb.Helper()
	h.AwaitDecision(tb)
	h.stop()
	h.running.Wait()
	for key, last := int64(0), h.key.Load(); key <= last; {
		c := resptest.Dial(tb, "tcp", h.addrs()[0])
		for key <= last && h.ask(c.Conn, c.In, call{key, true}) {
			key++
		}
		require.Less(tb, time.Since(h.decidedAt), resptest.Patience, "the keys cannot be read")
	}
	require.Positive(tb, h.key.Load(), "no key reached its limit")
	require.Equal(tb, porcupine.Ok, checkCounters(h.operations))
	for code := range h.errors {
		require.Contains(tb, []string{"", "CLUSTERDOWN", "UNCERTAIN"}, code)
	}
	tb.Logf("%d calls on %d keys; errors: %v", len(h.operations), h.key.Load()+1, h.errors)
	return h.errors
}
