package interop

import (
	"fmt"
	"io"
	"os"
	"regexp"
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

const capMiB = 128

var (
	withCap = fmt.Sprint("--maxmemory=", capMiB, "mb")
	mebi    = strings.Repeat("x", 1<<20)
)

// requireNearTheCap checks the promise of docs/operations.md.
func requireNearTheCap(t *testing.T, p *resptest.Process) {
	t.Helper()
	require.LessOrEqual(t, peakMiB(t, p), capMiB*5/4+20)
}

// peakMiB returns the most memory that a process has held.
func peakMiB(t *testing.T, p *resptest.Process) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	require.NoError(t, err)
	peakKiB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	t.Log("peak MiB:", peakKiB>>10)
	return peakKiB >> 10
}

// A hoard is a way for one of some clients to hold memory. It may be dropped at any point.
type hoard struct {
	clients int
	act     func(t *testing.T, c *resptest.Client)
}

func sendQuietly(c *resptest.Client, times int, words ...string) {
	request := resptest.Encode(words...)
	for range times {
		if _, err := io.WriteString(c.Conn, request); err != nil {
			return
		}
	}
}

var hoards = map[string]hoard{
	"open transactions": {10, func(_ *testing.T, c *resptest.Client) {
		sendQuietly(c, 1, "MULTI")
		sendQuietly(c, 60, "SET", "k", mebi)
	}},
	"large writes": {200, func(t *testing.T, c *resptest.Client) {
		sendQuietly(c, 1, "SET", "large", mebi)
		if reply, err := c.TryReceive(); err == nil {
			assert.Regexp(t, `^(\+OK|-OOM )`, reply.String())
		}
	}},
	"unread replies": {50, func(_ *testing.T, c *resptest.Client) {
		sendQuietly(c, 20, "GET", "large")
		time.Sleep(time.Second)
	}},
	"scripts' strings": {60, func(t *testing.T, c *resptest.Client) {
		sendQuietly(c, 1, "EVAL", "return string.rep('x', 4000000)", "0")
		if reply, err := c.TryReceive(); err == nil {
			assert.Len(t, reply.Text, 4_000_000)
		}
	}},
	"half a command": {8, func(_ *testing.T, c *resptest.Client) {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(3 * time.Second))
		_, _ = io.WriteString(c.Conn, resptest.Encode("MSET", "a", mebi, "b", mebi, "c", mebi, "d", mebi, "e", mebi)[:5<<20])
	}},
	"many short words": {300, func(_ *testing.T, c *resptest.Client) {
		sendQuietly(c, 1, append([]string{"EXISTS"}, make([]string, 10_000)...)...)
		_, _ = c.TryReceive() // and then it stays idle
	}},
	"subscriptions": {4, func(_ *testing.T, c *resptest.Client) {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(3 * time.Second))
		for i := range 15_000 {
			sendQuietly(c, 1, "SUBSCRIBE", fmt.Sprint(i, mebi[:4000]))
		}
	}},
}

// mixedHoards has fewer clients of each kind, since with memory short they are served in turn.
func mixedHoards() map[string]hoard {
	mixed := make(map[string]hoard)
	for name, h := range hoards {
		mixed[name] = hoard{h.clients/4 + 1, h.act}
	}
	return mixed
}

// deciding makes small decisions until stop is called, which returns how many.
func deciding(t *testing.T, c *resptest.Client, key func(i int) string) (stop func() int) {
	t.Helper()
	var stopped atomic.Bool
	made := make(chan int, 1)
	go func() {
		i := 0
		for ; !stopped.Load(); i++ {
			sendQuietly(c, 1, "RL.FIXED", key(i), "1000000000", "1h", "COST", "0")
			reply, err := c.TryReceive()
			if !assert.NoError(t, err) || !assert.Regexp(t, `^\[1 `, reply.String()) {
				break
			}
			time.Sleep(time.Millisecond)
		}
		made <- i
	}()
	return func() int {
		stopped.Store(true)
		return <-made
	}
}

func hoardAtOnce(t *testing.T, s *server, kinds map[string]hoard) {
	t.Helper()
	stop := deciding(t, s.dial(), strconv.Itoa)
	var clients sync.WaitGroup
	for _, h := range kinds {
		for range h.clients {
			c := s.dial()
			clients.Go(func() { h.act(t, c) })
		}
	}
	clients.Wait()
	assert.Positive(t, stop())
}

func TestClientsThatHoardMemoryKeepTheProcessNearTheCap(t *testing.T) {
	fill := func(c *resptest.Client) {
		require.Equal(t, "+OK", c.Call("SET", "large", mebi).String())
		require.Positive(t, pipeline(c, 120_000, func(i int) []string { return []string{"SET", strconv.Itoa(-i - 1), mebi[:1000]} })["-OOM"])
	}
	for name, h := range hoards {
		t.Run(name, func(t *testing.T) {
			s := start(t, rlserver, withCap)
			s.dial().Call("SET", "large", mebi)
			hoardAtOnce(t, s, map[string]hoard{name: h})
			requireNearTheCap(t, s.Process)
		})
	}
	t.Run("all, with the keys at their cap", func(t *testing.T) {
		s := start(t, rlserver, withCap, "--dir", t.TempDir())
		fill(s.dial())
		hoardAtOnce(t, s, mixedHoards())
		requireNearTheCap(t, s.Process)
	})
	t.Run("all, through a follower", func(t *testing.T) {
		t.Setenv("RLSERVER_MAXMEMORY", fmt.Sprint(capMiB, "mb"))
		c := startCluster(t, 1)
		follower := c.others(c.leader(0))[0]
		follower.call("SET", "large", mebi)
		hoardAtOnce(t, &follower.server, mixedHoards())
		for _, n := range c.nodes {
			requireNearTheCap(t, n.Process)
		}
	})
}

func TestLargeRepliesOnAClusterAreThoseOfOneServer(t *testing.T) {
	withOneShardAndThree(t, func(t *testing.T, shards int) {
		t.Helper()
		for _, n := range startCluster(t, shards).nodes {
			c := n.dial()
			c.Call("SET", "a", mebi)
			c.Call("SET", "b", mebi)
			c.Send(strings.Repeat(resptest.Encode("GET", "a")+resptest.Encode("GET", "b"), 35) + resptest.Encode("SET", "a", "new", "GET"))
			for range 71 {
				require.Len(t, c.Receive().Text, len(mebi))
			}
			assert.Equal(t, "new", c.Call("GET", "a").Text)
		}
	})
}

func TestOtherKeysGoOnBesideALoopOfRunawayScripts(t *testing.T) {
	c := startCluster(t, 1)
	follower, runaway := c.others(c.leader(0))[0], []string{"EVAL", "while true do redis.call('GET', KEYS[1]) end", "1", "k"}
	looper := follower.dial()
	require.Contains(t, looper.Call(runaway...).Text, "ran for over 1s")

	stop, loops := deciding(t, follower.dial(), strconv.Itoa), 0
	for start := time.Now(); time.Since(start) < 3*time.Second; loops++ {
		require.Contains(t, looper.Call(runaway...).Text, "ran for over 10ms")
	}
	// If the loop held the shard, each turn of it would let one decision through.
	assert.Greater(t, stop(), 10*loops)
}

func TestLargeWritesDoNotHoldUpAShard(t *testing.T) {
	c := startCluster(t, 1)
	leader := c.leader(0)
	stop := deciding(t, leader.dial(), strconv.Itoa)
	var writers sync.WaitGroup
	for i := range 50 {
		writer := leader.dial()
		writers.Go(func() {
			sendQuietly(writer, 1, "SET", fmt.Sprint("large", i), mebi)
			reply, err := writer.TryReceive()
			assert.NoError(t, err)
			assert.Equal(t, "+OK", reply.String())
		})
	}
	writers.Wait()
	assert.Greater(t, stop(), 5, "decisions are committed between the writes, not after all of them")
}
