package interop

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

var soakTime = flag.Duration("soak", 20*time.Second, "how long TestSoak runs")

// Two servers get the same mix. One is never restarted, so that a leak has time to
// show. The other is killed again and again, and syncs before it replies, so that
// its counts can still be held to the model.
func TestSoak(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	defer stop()
	steady, killed := newSoaked(t, "1s"), newSoaked(t, "always")
	var clients sync.WaitGroup
	for _, s := range []*soaked{steady, killed} {
		for seed, client := range []func(*soaked, *soakConn){(*soaked).count, (*soaked).count, (*soaked).churn, (*soaked).misbehave} {
			clients.Go(func() { s.visit(ctx, uint64(seed), client) })
		}
	}

	const samples = 40
	for i := range samples {
		time.Sleep(*soakTime / (samples + 1))
		steady.sample()
		if killed.sample(); i%2 == 0 {
			killed.restart()
		}
	}
	clients.Wait()
	for name, s := range map[string]*soaked{"steady": steady, "killed": killed} {
		t.Logf("%s: %d replies agreed with the model", name, s.checked.Load())
		assert.Positive(t, s.checked.Load())
		assert.NotContains(t, s.process.Log(), "panic")
		for _, gauge := range soakGauges {
			values := s.samples[gauge.name]
			early, late := medianOf(values[samples/4:samples/2]), medianOf(values[samples*3/4:])
			t.Logf("%s: %s went from %.0f to %.0f, and peaked at %.0f", name, gauge.name, early, late, slices.Max(values))
			assert.LessOrEqual(t, late, early*1.25+gauge.slack, "%s: %s", name, gauge.name)
		}
	}
}

const diskBytes = "bytes on disk"

// The slack is what a gauge swings by in a healthy server. The disk's is a log rewrite.
var soakGauges = []struct {
	name  string
	slack float64
}{{"process_resident_memory_bytes", 24 << 20}, {"go_goroutines", 20}, {"process_open_fds", 20}, {diskBytes, 48 << 20}}

func medianOf(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

type soaked struct {
	t                   *testing.T
	dir, port, httpPort string
	sync                string
	process             *resptest.Process
	samples             map[string][]float64
	checked             atomic.Int64
}

func newSoaked(t *testing.T, sync string) *soaked {
	t.Helper()
	s := &soaked{t: t, dir: t.TempDir(), port: resptest.FreePort(t), httpPort: resptest.FreePort(t), sync: sync, samples: make(map[string][]float64)}
	s.restart()
	return s
}

func (s *soaked) restart() {
	if s.process != nil {
		require.NoError(s.t, s.process.Process.Kill())
		s.process.ExitCode()
	}
	s.process = resptest.Start(s.t, exec.CommandContext(s.t.Context(), rlserver, "--port", s.port, "--http", s.httpPort, "--dir", s.dir, "--sync", s.sync))
	c := s.process.Dial("tcp", "127.0.0.1:"+s.port)
	require.Equal(s.t, "+OK", c.Do("QUIT"))
}

func (s *soaked) sample() {
	response, err := http.Get("http://127.0.0.1:" + s.httpPort + "/metrics")
	require.NoError(s.t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	var size int64
	require.NoError(s.t, filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil { // else it has just been deleted
			size += info.Size()
		}
		return nil
	}))
	metrics = fmt.Appendf(metrics, "%s %d\n", diskBytes, size)
	for _, gauge := range soakGauges {
		value, err := strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + gauge.name + ` (.*)$`).FindSubmatch(metrics)[1]), 64)
		require.NoError(s.t, err)
		s.samples[gauge.name] = append(s.samples[gauge.name], value)
	}
}

// A soakConn is one connection of a client, and what the client remembers between them.
type soakConn struct {
	net.Conn
	in   *bufio.Reader
	rng  *rand.Rand
	name string
	// counts has the least and most that each of its counters can be at. They
	// differ after a call whose reply was lost.
	counts map[string][2]int
}

// visit has a client connect, do a little and leave, until ctx ends.
func (s *soaked) visit(ctx context.Context, seed uint64, client func(*soaked, *soakConn)) {
	c := &soakConn{rng: rand.New(rand.NewPCG(seed, 0)), name: fmt.Sprint("client", seed), counts: make(map[string][2]int)}
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		var err error
		if c.Conn, err = net.Dial("tcp", "127.0.0.1:"+s.port); err == nil {
			c.in = bufio.NewReader(c)
			_ = c.SetDeadline(time.Now().Add(resptest.Patience)) // a connection that is gone fails at its first use
			client(s, c)
			_ = c.Close()
		}
	}
}

// send returns the replies to some commands, or nil if the server went away.
func (c *soakConn) send(commands ...[]string) (replies []resptest.Reply) {
	var batch strings.Builder
	for _, words := range commands {
		batch.WriteString(resptest.Encode(words...))
	}
	_, _ = io.WriteString(c, batch.String()) // if this fails, so does reading
	for range commands {
		reply, err := resptest.Read(c.in)
		if err != nil {
			return nil
		}
		replies = append(replies, reply)
	}
	return replies
}

// count spends limits that do not end by themselves, each of which is also counted in
// a hash by the same transaction. It deletes both when the limit refuses.
func (s *soaked) count(c *soakConn) {
	const limit = 700 // enough for a log to outgrow its small form
	for range 50 {
		kind := c.rng.IntN(4)
		key := fmt.Sprint(c.name, ":", kind, ":", c.rng.IntN(3))
		decide := strings.Fields(fmt.Sprintf([]string{
			"RL.SLIDING %s %d 400d", "RL.FIXED %s %d 400d", "RL.SLIDING %s %d 400d ID $unique", "RL.ACQUIRE %s %d 400d $unique",
		}[kind], key, limit))
		if last := len(decide) - 1; decide[last] == "$unique" {
			decide[last] = fmt.Sprint(c.rng.Uint64())
		}
		known := c.counts[key]
		c.counts[key] = [2]int{known[0], known[1] + 1}
		replies := c.send([]string{"MULTI"}, decide, []string{"HINCRBY", c.name, key, "1"}, []string{"EXEC"})
		if replies == nil || !assert.Len(s.t, replies[3].Items, 2, replies[3].String()) {
			return
		}
		calls, _ := strconv.Atoi(replies[3].Items[1].Text)
		want := fmt.Sprintf("[%d %d %d ", min(1, max(0, limit+1-calls)), limit, max(0, limit-calls))
		if !assert.True(s.t, known[0] < calls && calls <= known[1]+1 && strings.HasPrefix(replies[3].Items[0].String(), want),
			"%s had from %d to %d calls, and now says %v", key, known[0], known[1], replies[3]) {
			return
		}
		s.checked.Add(1)
		if c.counts[key] = [2]int{calls, calls}; calls > limit {
			c.counts[key] = [2]int{0, calls}
			if c.send([]string{"MULTI"}, []string{"DEL", key}, []string{"HDEL", c.name, key}, []string{"EXEC"}) == nil {
				return
			}
			delete(c.counts, key)
		}
	}
}

// churn makes keys of every kind that are never used again, and end by themselves.
func (s *soaked) churn(c *soakConn) {
	var commands [][]string
	for range 50 {
		key := fmt.Sprint(c.rng.Uint64())
		commands = append(commands, strings.Fields(strings.ReplaceAll([]string{
			"RL.SLIDING $k 5 2s", "RL.COUNTER $k 5 1s", "RL.BUCKET $k 1 1s ID $k", "RL.FIXED $k 0 1s LOCKOUT 2s", "RL.BAN $k 1s",
			"RL.ACQUIRE $k 1 2s $k", "SET $k " + strings.Repeat("x", 3000) + " PX 500", "WATCH $k",
			"EVAL redis.call('ZADD',KEYS[1],1,1)redis.call('PEXPIRE',KEYS[1],900)--$k 1 $k",
		}[c.rng.IntN(9)], "$k", key)))
	}
	for i, reply := range c.send(commands...) {
		assert.NotEqual(s.t, byte('-'), reply.Kind, "%.80v: %v", commands[i], reply)
	}
}

// misbehave sends what it should not, or does not read, and then leaves without a word.
func (*soaked) misbehave(c *soakConn) {
	_, _ = io.WriteString(c, []string{
		"*2\r\n$4\r\nECHO\r\n$100000\r\nhalf", "*1\r\n$-7\r\n", "GET / HTTP/1.1\r\nHost: x\r\n\r\n", "\x00\xff\"\r\n",
		"MULTI\r\nINCR never\r\n", "SUBSCRIBE a b\r\nPUBLISH a x\r\n", "NOSUCH" + fmt.Sprint(c.rng.Int()) + "\r\n",
		strings.Repeat("COMMAND DOCS\r\n", 100),
	}[c.rng.IntN(8)])
	time.Sleep(time.Duration(c.rng.IntN(50)) * time.Millisecond)
}
