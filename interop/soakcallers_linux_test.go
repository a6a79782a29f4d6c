package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/internal/resptest"
)

// A workload is done again and again, with a rest that keeps a soak to about half a core.
type workload struct {
	do   func(*caller)
	rest time.Duration // on average
}

func (s *soak) workloads() []workload {
	all := append(slices.Repeat([]workload{{(*caller).useAccount, 15 * time.Millisecond}}, 6),
		workload{(*caller).countInTransactions, 30 * time.Millisecond},
		workload{(*caller).spendTwoKeys, 200 * time.Millisecond},
		workload{(*caller).churn, 100 * time.Millisecond},
		workload{(*caller).misbehave, 100 * time.Millisecond},
		workload{(*caller).readStatus, time.Second},
		workload{(*caller).export, min(*soakTime/16, 4*time.Second)},
	)
	if s.single() { // a new leader's time may be a little behind the old one's
		all = append(all, workload{(*caller).waitInTurn, 100 * time.Millisecond})
	}
	return all
}

// A caller is one goroutine's sessions, and what it remembers.
type caller struct {
	soak     *soak
	rng      *rand.Rand
	sessions map[[2]string]*session // by address and user
	operator *node                  // where the operator's commands go, until one fails
	ledgers  [4]ledger
}

func (s *soak) newCaller(stream uint64) *caller {
	c := &caller{soak: s, rng: soakRand(stream), sessions: make(map[[2]string]*session)}
	c.operator = s.nodes[rand.IntN(len(s.nodes))]
	return c
}

func (c *caller) repeat(ctx context.Context, w workload) {
	defer c.close()
	for ctx.Err() == nil && !c.soak.t.Failed() {
		w.do(c)
		if c.rng.IntN(1000) == 0 { // clients come and go
			c.close()
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(c.rng.Int64N(2 * int64(w.rest)))):
		}
	}
}

func (c *caller) close() {
	for _, s := range c.sessions {
		s.close()
	}
	clear(c.sessions)
}

func (c *caller) anyNode() *node { return c.soak.nodes[c.rng.IntN(len(c.soak.nodes))] }

func (s *soak) newSession(n *node, user, password string) *session {
	return &session{doorAddrs: s.doorAddrs[n], addr: n.addr(), httpAddr: n.httpAddr, user: user, password: password}
}

func (c *caller) session(n *node, user, password string) *session {
	name := [2]string{n.addr(), user}
	if old := c.sessions[name]; old != nil {
		if old.password == password {
			return old
		}
		old.close()
	}
	c.sessions[name] = c.soak.newSession(n, user, password)
	return c.sessions[name]
}

func (c *caller) operatorAt(n *node) *session { return c.session(n, "default", operatorPassword) }

func (c *caller) asOperator(words ...string) (resptest.Reply, error) {
	reply, err := c.operatorAt(c.operator).do(words...)
	if err != nil {
		c.operator = c.anyNode()
	}
	return reply, err
}

// succeeded fails the test on an error that no fault excuses. flood is that period's number before the call.
func (c *caller) succeeded(what string, flood int64, err error) bool {
	switch {
	case err == nil:
		return true
	case errors.Is(err, errUncertain), errors.Is(err, errNotRun):
		c.soak.tally.add("failures", err.Error(), 1)
		time.Sleep(50 * time.Millisecond)
	case errors.Is(err, errFull) && c.soak.flooding.since(flood):
		c.soak.tally.add("failures", err.Error(), 1)
	default:
		c.soak.t.Errorf("%.200s: %v", what, err)
	}
	return false
}

// insist is await for a goroutine other than the test's.
func (c *caller) insist(done func() bool) {
	for deadline := time.Now().Add(soakPatience); !done() && !c.soak.t.Failed(); time.Sleep(20 * time.Millisecond) {
		assert.True(c.soak.t, time.Now().Before(deadline), "a call keeps failing")
	}
}

func (c *caller) discard(keys ...string) {
	for _, key := range keys {
		c.insist(func() bool {
			_, err := c.asOperator("DEL", key)
			return err == nil
		})
	}
}

// A ledger is what is known of a limit whose calls are also counted in a hash.
type ledger struct {
	key              string
	calls, uncertain int
}

// countInTransactions shows that a transaction is kept whole or not at all, on keys that grow large.
func (c *caller) countInTransactions() {
	const limit = 300 // enough for a log to outgrow its small form
	kind := c.rng.IntN(len(c.ledgers))
	l := &c.ledgers[kind]
	if l.key == "" {
		l.key = fmt.Sprint("{ledger", c.rng.Uint64(), "}")
	}
	decide := strings.Fields(strings.Replace(fmt.Sprintf([]string{
		"RL.SLIDING %s %d 1d", "RL.FIXED %s %d 1d", "RL.SLIDING %s %d 1d ID $unique", "RL.ACQUIRE %s %d 1d $unique",
	}[kind], l.key, limit), "$unique", fmt.Sprint(c.rng.Uint64()), 1))
	flood := c.soak.flooding.Load()
	replies, err := c.operatorAt(c.anyNode()).pipeline([]string{"MULTI"}, decide, []string{"HINCRBY", l.key + ":calls", "n", "1"}, []string{"EXEC"})
	for i := 0; err == nil && i < len(replies); i++ {
		err = errorIn(replies[i])
	}
	if errors.Is(err, errUncertain) {
		l.uncertain++
	}
	if !c.succeeded("a transaction", flood, err) || !assert.Len(c.soak.t, replies[3].Items, 2) {
		return
	}
	calls := numberIn(replies[3].Items[1].Text)
	late := calls - l.calls - 1 // uncertain calls that have run since the last reply
	want := fmt.Sprintf("[%d %d %d ", min(1, max(0, limit+1-calls)), limit, max(0, limit-calls))
	assert.True(c.soak.t, late >= 0 && late <= l.uncertain && strings.HasPrefix(replies[3].Items[0].String(), want), "%+v now says %v", *l, replies[3])
	c.soak.tally.add("checked", "transactions", 1)
	if l.calls, l.uncertain = calls, l.uncertain-late; calls > limit {
		c.discard(l.key, l.key+":calls")
		*l = ledger{}
	}
}

// spendTwoKeys charges two keys together, most often on two shards, until the first refuses.
func (c *caller) spendTwoKeys() {
	const limit = 3
	tight, loose := fmt.Sprint("tight:", c.rng.Uint64()), fmt.Sprint("loose:", c.rng.Uint64())
	defer c.discard(tight, loose)
	both := strings.Fields(fmt.Sprint("RL.ALL ", tight, " SLIDING ", limit, " 1d AND ", loose, " FIXED 100 1d"))
	for i := 1; i <= limit+1; i++ {
		flood := c.soak.flooding.Load()
		reply, err := c.operatorAt(c.anyNode()).do(both...)
		if !c.succeeded("RL.ALL", flood, err) {
			return
		}
		want := fmt.Sprintf(`^\[\[1 %d %d .*\] \[1 100 %d `, limit, limit-i, 100-i)
		if i > limit {
			want = fmt.Sprintf(`^\[\[0 %d 0 `, limit)
		}
		assert.Regexp(c.soak.t, want, reply.String(), "call %d on %s", i, tight)
		c.soak.tally.add("checked", "calls on two keys", 1)
	}
}

// waitInTurn holds a limit to real time, whatever happens to the process and its wall clock.
func (c *caller) waitInTurn() {
	const window, rounding = 300 * time.Millisecond, 3 * time.Millisecond
	key := fmt.Sprint("turn:", c.rng.Uint64())
	var earliest, latest time.Time // at which the last call's turn can have been
	for range 4 {
		flood, sent := c.soak.flooding.Load(), time.Now()
		reply, err := c.asOperator("RL.SLIDING", key, "1", window.String(), "DELAY", "1m")
		answered := time.Now()
		if !c.succeeded("DELAY", flood, err) || !assert.Regexp(c.soak.t, `^\[1 1 0 `, reply.String()) {
			return
		}
		wait := time.Duration(numberIn(reply.Items[3].Text)) * time.Millisecond
		assert.False(c.soak.t, answered.Add(wait+rounding).Before(earliest.Add(window)), "a wait of %v is too short", wait)
		assert.False(c.soak.t, wait > 0 && sent.Add(wait-rounding).After(latest.Add(window)), "a wait of %v is too long", wait)
		earliest, latest = sent.Add(wait), answered.Add(wait)
		c.soak.tally.add("checked", "waits in real time", 1)
		time.Sleep(time.Duration(c.rng.Int64N(int64(wait + window))))
	}
}

// churn makes keys of every kind that are never used again, and end by themselves.
func (c *caller) churn() {
	forms := []string{
		"RL.SLIDING $k 5 2s", "RL.COUNTER $k 5 1s", "RL.BUCKET $k 1 1s ID $k TTL 1s", "RL.FIXED $k 0 1s LOCKOUT 2s", "RL.BAN $k 1s",
		"RL.ACQUIRE $k 1 2s $k", "RL.ASSIGN $k sliding FOR 1s", "RL.OVERRIDE $k 5/s FOR 1s", "SET $k " + ballast[:3000] + " PX 500",
		"EVAL redis.call('ZADD',KEYS[1],1,1)redis.call('PEXPIRE',KEYS[1],900)--$k 1 $k",
		"EVAL redis.call('SADD',KEYS[1],1,2)redis.call('PEXPIRE',KEYS[1],900) 1 $k",
	}
	var commands [][]string
	for range 30 {
		commands = append(commands, strings.Fields(strings.ReplaceAll(forms[c.rng.IntN(len(forms))], "$k", fmt.Sprint(c.rng.Uint64()))))
	}
	flood := c.soak.flooding.Load()
	replies, err := c.operatorAt(c.anyNode()).pipeline(commands...)
	c.succeeded("churn", flood, err)
	for i, reply := range replies {
		if !c.succeeded(fmt.Sprint(commands[i]), flood, errorIn(reply)) {
			return
		}
		c.soak.tally.add("checked", "short-lived keys", 1)
	}
}

// misbehave sends what it should not, or does not read, and then leaves without a word.
func (c *caller) misbehave() {
	s := c.soak.newSession(c.anyNode(), "default", operatorPassword)
	defer s.close()
	texts := []string{
		"*2\r\n$4\r\nECHO\r\n$100000\r\nhalf", "*1\r\n$-7\r\n", "GET / HTTP/1.1\r\nHost: x\r\n\r\n", "\x00\xff\"\r\n",
		"MULTI\r\nINCR never\r\n", "SUBSCRIBE a b\r\nPUBLISH a x\r\n", fmt.Sprint("NOSUCH", c.rng.Int(), "\r\n"),
		fmt.Sprint("WATCH ", c.rng.Int(), "\r\n"), strings.Repeat("COMMAND DOCS\r\n", 10), "RL.EXPORT BEGIN\r\n",
	}
	if c.rng.IntN(2) == 0 {
		s.user, s.addr = "", []string{s.api, s.grpc, s.httpAddr}[c.rng.IntN(3)]
		texts = []string{
			"", "\x00\xff\"\r\n", "GET /auth HTTP/1.1\r\nHo", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
			"POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + operatorPassword + "\r\nContent-Length: 100000\r\n\r\n[",
			"POST /json HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + operatorPassword + "\r\nContent-Length: 100000\r\n\r\n{",
		}
	}
	if s.logIn() == nil {
		_, _ = io.WriteString(s.conn, texts[c.rng.IntN(len(texts))]) // the server may hang up
		time.Sleep(time.Duration(c.rng.IntN(50)) * time.Millisecond)
		c.soak.tally.add("checked", "bad clients", 1)
	}
}

// readStatus asks what an open status page does.
func (c *caller) readStatus() {
	s := c.operatorAt(c.anyNode())
	answer, err := s.request(http.MethodGet, s.httpAddr+"/status.json", nil)
	if err == nil {
		err = answer.failure()
	}
	if c.succeeded("the status page", c.soak.flooding.Load(), err) {
		assert.True(c.soak.t, json.Valid(answer.body), "%s", answer.body)
		c.soak.tally.add("checked", "status pages", 1)
	}
}
