package interop

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

var seeds = flag.Uint64("seeds", 6, "random streams to compare in each protocol")

// A pair is a connection to rlserver and one to Redis.
type pair struct{ ours, theirs *resptest.Client }

// inBothProtocols calls test with new servers, in RESP2 and in RESP3.
func inBothProtocols(t *testing.T, test func(t *testing.T, dial func() pair)) {
	t.Helper()
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) {
			// Redis keeps a hash in order only while its values are short, and HINCRBYFLOAT can make long ones.
			ours, theirs := start(t, rlserver), start(t, "redis-server", "--save", "", "--hash-max-listpack-value", "8192")
			require.Contains(t, theirs.dial().Do("INFO server"), "redis_version:8.8.")
			test(t, func() pair {
				p := pair{ours.dial(), theirs.dial()}
				p.call("HELLO", protocol)
				return p
			})
		})
	}
}

func (p pair) call(words ...string) (ours, theirs resptest.Reply) {
	return p.ours.Call(words...), p.theirs.Call(words...)
}

// ownWording matches the errors in which only the start has to agree.
var ownWording = regexp.MustCompile(`^(ERR (Error compiling|Unsupported option|unknown|Can't execute)|\w+\b).*?( script: .*|$)`)

// normal returns a reply to a command without what may differ between two runs.
func normal(words []string, r resptest.Reply) resptest.Reply {
	switch name := strings.ToUpper(words[0]); {
	case r.Kind == '-':
		if m := ownWording.FindStringSubmatch(r.Text); m != nil && (m[2] != "" || m[3] != "") {
			r.Text = m[1]
		}
	case name == "KEYS", name == "SMEMBERS", name == "SPOP":
		slices.SortFunc(r.Items, func(a, b resptest.Reply) int { return strings.Compare(a.Text, b.Text) })
	case name == "SCAN" && len(r.Items) == 2:
		r.Items[1] = normal([]string{"KEYS"}, r.Items[1])
	}
	return r
}

// same reports whether two replies agree. queued is what an EXEC ran.
func same(words []string, ours, theirs resptest.Reply, queued [][]string) bool {
	name := strings.ToUpper(words[0])
	if name == "EXEC" && theirs.Kind == '*' && len(ours.Items) == len(theirs.Items) && len(queued) == len(ours.Items) {
		for i, words := range queued {
			if !same(words, ours.Items[i], theirs.Items[i], nil) {
				return false
			}
		}
		return ours.Kind == '*'
	}
	a, _ := strconv.ParseInt(ours.Text, 10, 64)
	b, _ := strconv.ParseInt(theirs.Text, 10, 64)
	if slack := map[string]int64{"TTL": 2, "EXPIRETIME": 2, "PTTL": 2000, "PEXPIRETIME": 2000}[name]; a > 0 && b > 0 && slack > 0 {
		return max(a-b, b-a) <= slack // the servers read their clocks in turn
	}
	if name[0] == 'Z' && sameScores(ours, theirs) {
		return true
	}
	return normal(words, ours).String() == normal(words, theirs).String()
}

// sameScores allows for the few scores that Redis prints with more digits than
// they need.
func sameScores(ours, theirs resptest.Reply) bool {
	a, errA := strconv.ParseFloat(ours.Text, 64)
	b, errB := strconv.ParseFloat(theirs.Text, 64)
	sameText := ours.Text == theirs.Text || errA == nil && errB == nil && a == b && len(theirs.Text) > 16
	return ours.Kind == theirs.Kind && sameText && slices.EqualFunc(ours.Items, theirs.Items, sameScores)
}

func TestRandomStreamsGetTheSameReplies(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, dial func() pair) {
		for seed := range *seeds {
			pairs := [2]pair{dial(), dial()}
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { compare(t, stream{rand.New(rand.NewPCG(seed, 0))}, pairs) })
		}
	})
}

// compare sends a stream down two pairs, the second of which is there to disturb WATCH.
func compare(t *testing.T, s stream, pairs [2]pair) {
	pairs[0].call("FLUSHALL")
	pairs[0].call("SCRIPT", "FLUSH")
	var queues [2][][]string
	for step := range 20_000 {
		who, words := s.IntN(8)/7, s.next()
		if len(queues[who]) > 3 {
			words = []string{"EXEC"}
		}
		ours, theirs := pairs[who].call(words...)
		if !same(words, ours, theirs, queues[who]) {
			t.Fatalf("step %d: %q, after %q\nrlserver: %.900v\n   Redis: %.900v", step, words, queues[who], ours, theirs)
		}
		switch name := strings.ToUpper(words[0]); {
		case theirs.Text == "QUEUED":
			queues[who] = append(queues[who], words)
		case name == "EXEC", name == "DISCARD" && len(words) == 1:
			queues[who] = nil
		}
	}
}

func TestStreamsCoverEveryCommandThatRedisHas(t *testing.T) {
	// These describe the server or the connection, or have a test of their own here.
	elsewhere := strings.Fields("hello auth quit reset info config time flushdb flushall cluster readonly readwrite save bgsave lastsave subscribe acl memory slowlog latency")
	for _, entry := range start(t, rlserver).dial().Call("COMMAND").Items {
		name := entry.Items[0].Text
		inStream := slices.ContainsFunc(templates, func(template string) bool { return strings.EqualFold(strings.Fields(template)[0], name) })
		assert.True(t, inStream || slices.Contains(elsewhere, name) || strings.Contains(name, "."), name)
	}
}

func TestConversationsGetTheSameReplies(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, dial func() pair) {
		listener, talker := dial(), dial()
		say := func(p pair, line string) {
			words := strings.Fields(line)
			ours, theirs := p.call(words...)
			assert.Equal(t, normal(words, theirs).String(), normal(words, ours).String(), line)
		}
		hear := func() { assert.Equal(t, listener.theirs.Receive().String(), listener.ours.Receive().String()) }

		say(listener, "SUBSCRIBE a b")
		hear()
		for _, line := range []string{"SUBSCRIBE a", "GET k", "PING", "PING x", "UNSUBSCRIBE c"} {
			say(listener, line)
		}
		for _, line := range []string{"PUBLISH a hello", "EVAL return(redis.call('publish','b',1.5)) 0"} {
			say(talker, line)
			hear()
		}
		for _, line := range []string{"UNSUBSCRIBE a", "RESET", "GET k", "SET k v", "WATCH k", "MULTI", "GET k"} {
			say(listener, line)
		}
		for _, line := range []string{"PUBLISH b x", "FLUSHDB x", "FLUSHDB SYNC", "AUTH a b", "HELLO 4", "CONFIG GET databases", "CLUSTER INFO", "QUIT"} {
			say(talker, line)
		}
		say(listener, "EXEC")
	})
}

func TestScriptsGetTheSameReplies(t *testing.T) {
	corpus, err := os.ReadFile("testdata/corpus.lua")
	require.NoError(t, err)
	inBothProtocols(t, func(t *testing.T, dial func() pair) {
		p, n := dial(), 0
		for script := range strings.Lines(string(corpus)) {
			if strings.HasPrefix(script, "--") || script == "\n" {
				continue
			}
			n++
			p.call("FLUSHALL")
			words := []string{"EVAL", script, "2", "k1", "k2", "10", "1.5", "\x00\xff é"}
			if ours, theirs := p.call(words...); !same(words, ours, theirs, nil) {
				t.Errorf("%srlserver: %.600v\n   Redis: %.600v", script, ours, theirs)
			}
		}
		assert.Greater(t, n, 100)
	})
}

func TestScoresPrintTheSame(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, dial func() pair) {
		p, rng := dial(), rand.New(rand.NewPCG(1, 1))
		for range 5000 {
			score := fmt.Sprintf("%de%d", rng.Int64N(int64(10<<rng.IntN(28))), rng.IntN(40)-25)
			p.call("ZADD", "z", score, "m")
			ours, theirs := p.call("ZSCORE", "z", "m")
			require.True(t, sameScores(ours, theirs), "%s: %v, not %v", score, ours, theirs)
		}
	})
}
