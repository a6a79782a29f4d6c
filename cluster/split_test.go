package cluster_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster"
	"rlserver/internal/resptest"
	"rlserver/rules"
)

// withRuleLines gives every node the same rules.
func withRuleLines(t *testing.T, lines string) func(int, *node) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(path, []byte("[rules]\n"+lines), 0o600))
	return func(_ int, n *node) {
		var err error
		n.rules, err = rules.Open(path)
		require.NoError(t, err)
	}
}

// Of three shards, b is on the first, c on the second and a on the third.
func TestOneCallTakesKeysOnSeveralShards(t *testing.T) {
	f := newFixture(t, 3, withRuleLines(t, `
		a = ["5/hour", "100/hour of tokens"]
		b = "plan free"
		"bot:*" = "2/hour shared"
		[plans]
		free = "1/hour"
		pro = "9/hour"`))
	f.settle()
	c := f.nodes[0].dial()
	require.Equal(t, "0", f.do(c, "DBSIZE"))
	steps := [][2]string{
		{"SELECT 3", `^\+OK`},
		{"RL.CHECK a", `^\[1 5 4 `},
		{"RL.CHECK a AND b COST tokens 80 ID r", `^\[1 1 0 `},
		{"RL.CHECK a PEEK", `^\[1 5 3 `},
		{"RL.CHECK a AND b VERBOSE", `^\[\[0 1 0 .*"key" "a" .*"used" 2 .*"key" "b" "rule" "b" "plan" "free"`},
		{"RL.FINISH a AND b AND c ID r COST tokens 30", `^2$`},
		{"RL.ALL a SLIDING 100 1h OF tokens AND b SLIDING 1 1h", `^\[\[0 1 0 .*\] \[1 100 70 .*\] \[0 1 0 `},
		{"RL.ASSIGN b pro", `^\+OK`},
		{"RL.CHECK a AND b", `^\[1 5 2 `},
		{"RL.CHECK a AND c", `^-NORULE no rule matches the key 'c'$`},
		{"RL.CHECK a AND b PLAN gold", `^-ERR the rules have no plan 'gold'$`},
		{"RL.CHECK a PEEK", `^\[1 5 2 `},
		{"RL.CHECK bot:{a} ID t", `^\[1 2 1 `},
		{"RL.CHECK bot:{b} ID t", `^\[1 2 0 `},
		{"RL.CHECK bot:{c} ID t", `^\[0 2 0 `},
		{"RL.SETTLE bot:{a} t 0", `^1$`},
		{"RL.SETTLE bot:{b} t 0", `^1$`},
		{"RL.CHECK bot:{c} ID t", `^\[1 2 1 `},
		{"MULTI", `^\+OK`},
		{"RL.CHECK a AND b", `^\+QUEUED`},
		{"EXEC", `^-CROSSSLOT `},
		{"EVAL return(redis.pcall(unpack(ARGV))) 1 a RL.CHECK a AND b", `non local key`},
		{"RL.TOP 1", `^\["b" 2\]`},
		{"SELECT 0", `^\+OK`},
		{"DBSIZE", `^0$`},
	}
	var pipeline resptest.Step
	for _, step := range steps {
		pipeline.Commands = append(pipeline.Commands, strings.Fields(step[0]))
	}
	for i, reply := range c.Play(pipeline) {
		assert.Regexp(t, steps[i][1], reply, steps[i][0])
	}

	var foreign int
	for _, key := range []string{"bot:{a}", "bot:{b}", "bot:{c}"} {
		if reply := c.Do("EVAL return(redis.pcall('RL.CHECK',KEYS[1],'PEEK')) 1 " + key); strings.HasPrefix(reply, "-CROSSSLOT ") {
			foreign++
		}
	}
	assert.Equal(t, 2, foreign, "a script reaches only the shared count on its own shard")
}

// Calls that share no key are answered side by side, and the rest in the order of the pipeline.
func TestPipelinedCallsOnSeveralShardsGiveTheRepliesOfOneAtATime(t *testing.T) {
	f := newFixture(t, 3, withRuleLines(t, `
		"user:*" = "20/hour"
		"bot:*" = "30/hour shared"`))
	f.settle()
	c, rng := f.nodes[0].dial(), rand.New(rand.NewPCG(1, 2))
	require.Equal(t, "0", f.do(c, "DBSIZE"))
	forms := []string{
		"RL.CHECK %[1]s AND %[2]s ID t%[3]d", "RL.CHECK %[1]s AND %[2]s COST 2 PEEK", "RL.CHECK %[1]s AND bot:%[2]s ID t%[3]d",
		"RL.FINISH %[1]s AND %[2]s ID t%[3]d COST 3", "RL.CHECK %[1]s AND %[2]s COST x", "RL.CHECK %[1]s AND none:%[2]s",
		"RL.ALL %[1]s SLIDING 20 1h AND %[2]s SLIDING 20 1h", "RL.CHECK %[1]s",
	}
	var pipeline resptest.Step
	for i := range 200 {
		line := fmt.Sprintf(forms[rng.IntN(len(forms))], fmt.Sprint("user:", rng.IntN(12)), fmt.Sprint("user:", 12+rng.IntN(12)), i%5)
		pipeline.Commands = append(pipeline.Commands, strings.Fields(line))
	}
	together := c.Play(pipeline)
	require.Equal(t, "+OK", c.Do("SELECT 1"))
	times := regexp.MustCompile(`\d{6,}`)
	for i, words := range pipeline.Commands {
		alone := c.Do(strings.Join(words, " "))
		require.Equal(t, times.ReplaceAllString(alone, "time"), times.ReplaceAllString(together[i], "time"), "command %d: %s", i, words)
	}
}

// spenders charge two or three keys a call, on different shards, through every node.
type spenders struct {
	f  *fixture
	mu sync.Mutex
	// admitted and unknown count calls by key. An unknown one may have left a charge.
	admitted, unknown map[string]int
	generation        int // of the keys, which are replaced after some refusals
	refusals, decided int
}

var spentLimits = map[string]int{"{a}": 12, "{b}": 9, "{c}": 15}

func (s *spenders) spend(ctx context.Context, rng *rand.Rand) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		addrs := s.f.clientAddrs()
		conn, err := net.DialTimeout("tcp", addrs[rng.IntN(len(addrs))], time.Second)
		if err != nil {
			continue
		}
		for in, i := bufio.NewReader(conn), 0; i < 50 && ctx.Err() == nil && s.ask(conn, in, rng); i++ {
			time.Sleep(time.Duration(rng.IntN(4)) * time.Millisecond)
		}
		_ = conn.Close()
	}
}

func (s *spenders) ask(conn net.Conn, in *bufio.Reader, rng *rand.Rand) (decided bool) {
	s.mu.Lock()
	generation := max(0, s.generation-rng.IntN(5)/4*rng.IntN(4)) // a lost charge would show on an earlier one
	s.mu.Unlock()
	var keys []string
	for _, i := range rng.Perm(3)[:2+rng.IntN(2)] {
		keys = append(keys, fmt.Sprintf("{%c}%d", 'a'+i, generation))
	}
	line := "RL.CHECK " + strings.Join(keys, " AND ")
	if rng.IntN(2) == 0 {
		line += fmt.Sprint(" ID ", rng.Uint64())
	}
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second)) // a closed connection fails below
	_, _ = io.WriteString(conn, resptest.Encode(strings.Fields(line)...))
	reply, err := resptest.Read(in)

	s.mu.Lock()
	defer s.mu.Unlock()
	decided = err == nil && reply.Kind == '*'
	for _, key := range keys {
		switch {
		case decided && reply.Items[0].Text == "1":
			s.admitted[key]++
		case !decided && !strings.HasPrefix(reply.Text, "CLUSTERDOWN"):
			s.unknown[key]++
		}
	}
	if !decided {
		assert.True(s.f.t, err != nil || strings.HasPrefix(reply.Text, "CLUSTERDOWN") || strings.HasPrefix(reply.Text, "UNCERTAIN"), reply.Text)
		return false
	}
	if s.decided++; reply.Items[0].Text == "0" && generation == s.generation {
		s.refusals++
		s.generation = s.refusals / 10
	}
	return true
}

func (s *spenders) await(calls int) {
	count := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.decided
	}
	goal := count() + calls
	s.f.eventually(func() bool { return count() >= goal }, "nothing is being decided")
}

// awaitSpreadLeaders waits until each node leads one of three shards.
func (f *fixture) awaitSpreadLeaders() {
	f.t.Helper()
	f.eventually(func() bool {
		return !slices.ContainsFunc(f.nodes, func(n *node) bool {
			return !slices.ContainsFunc(n.Shards(), func(s *cluster.Shard) bool { return s.Run(func() {}) != nil })
		})
	}, "the leaders do not spread")
}

func TestCallsOnSeveralShardsNeverExceedALimit(t *testing.T) {
	for _, faulty := range []bool{false, true} {
		t.Run(fmt.Sprint("faults=", faulty), func(t *testing.T) {
			f := newFixture(t, 3, withRuleLines(t, `"{a}*" = "sliding 12 1d"`+"\n"+`"{b}*" = "fixed 9 1d"`+"\n"+`"{c}*" = "bucket 15 30d"`))
			f.settle()
			f.awaitSpreadLeaders() // a change of leader may leave a refusal's charge behind
			s := &spenders{f: f, admitted: map[string]int{}, unknown: map[string]int{}}
			ctx, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			t.Cleanup(running.Wait)
			for id := range uint64(6) {
				running.Go(func() { s.spend(ctx, rand.New(rand.NewPCG(1, id))) })
			}
			s.await(150)
			if faulty {
				s.causeFaults()
			}
			stop()
			running.Wait()

			c, reached := f.nodes[0].dial(), 0
			for key, admitted := range s.admitted {
				most := spentLimits[key[:3]]
				reply := f.do(c, "RL.CHECK "+key+" PEEK")
				remaining, err := strconv.Atoi(strings.Fields(reply)[2])
				require.NoError(t, err, reply)
				assert.LessOrEqual(t, admitted, most-remaining, "%s admitted more than it was charged", key)
				if !faulty {
					assert.LessOrEqual(t, most-remaining, admitted+s.unknown[key], "%s kept the charge of a refusal", key)
				}
				if admitted == most {
					reached++
				}
			}
			assert.Positive(t, reached, "no key reached its limit")
			t.Logf("%d calls decided on %d keys, of which %d reached their limits", s.decided, len(s.admitted), reached)
		})
	}
}

func (s *spenders) causeFaults() {
	f := s.f
	for _, fault := range []func(){
		func() {
			n := f.leader()
			f.isolate(n)
			defer f.rejoin(n)
			f.leader()
			time.Sleep(500 * time.Millisecond)
		},
		func() {
			n := f.leader()
			n.kill()
			f.leader()
			n.start()
		},
		func() {
			n := f.follower()
			n.wipe()
			n.start()
		},
		func() {
			for _, each := range []func(*node){f.isolate, (*node).kill, (*node).start} {
				for _, n := range f.nodes {
					each(n)
				}
			}
		},
	} {
		fault()
		f.settle()
		s.await(50)
	}
}
