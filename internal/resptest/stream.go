package resptest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A Step is commands to send together, after the clock has moved on.
type Step struct {
	Wait     time.Duration
	Commands [][]string
}

// The script is what a Stream loads, and calls by its SHA-1.
const (
	script    = "redis.call('INCR', KEYS[1]) return redis.call('RL.SLIDING', KEYS[2], 50, '3s')"
	scriptSHA = "b203ee1f3860bb60b971e45891f82547deb848e6"
)

// A Stream makes random commands whose replies depend only on those before and
// on the clock. It uses every kind of key, and grows some past their small forms.
type Stream struct {
	rng  *rand.Rand
	step int
}

// NewStream returns the stream of a seed.
func NewStream(seed uint64) *Stream { return &Stream{rng: rand.New(rand.NewPCG(seed, 0))} }

var streamCommands = strings.Split(`RL.SLIDING long 1000000 2s COST $n
RL.SLIDING long 1000000 2s COST $n
RL.SLIDING long 1000000 2s COST $n
RL.SLIDING long 1000000 2s COST $n
RL.SLIDING long 1000000 2s COST $n ID $n
RL.$algorithm r$k 20 $window
RL.$algorithm r$k 200 $window COST $k ID $n LOCKOUT 50ms
RL.$algorithm r$k 3 $window SHADOW
RL.FIXED r$k 100 month TZ Asia/Tokyo DAY 31
RL.ALL r$k $algorithm 30 $window AND long SLIDING 1000000 2s AND q$k FIXED 50 1s ALIGNED
RL.SETTLE r$k $n $k
RL.SETTLE long $n $n
RL.ACQUIRE leases 100 $window $n COST $k
RL.RELEASE leases $n
RL.BAN q$k 20ms
RL.INFO r$k
RL.INFO long
RL.INFO leases
SET s$k $text PX $n
SET s$k $text
GET s$k
INCR c$k
PEXPIRE $key $n000
PERSIST $key
PTTL $key
TYPE $key
HSET hash $n $n $n1 $text
HDEL hash $n
HSET h$k $k $n
HGETALL h$k
HKEYS hash
ZADD zset $n.5 $n $n $n1
ZREM zset $n
ZPOPMIN zset
ZRANGE zset 0 -1 WITHSCORES
ZADD z$k $n $k
ZRANGE z$k 0 -1
LPUSH list $n $n
RPUSH list $n
RPOP list
LRANGE list 0 -1
SADD set $n $n1 $n2
SREM set $n;SMISMEMBER set $n $n1 $k;SCARD set
SADD e$k $k $n;SDIFFSTORE e$k e$k set;SISMEMBER e$k $n
MULTI;INCR c$k;ZADD zset $n $n;DEL s$k;RL.FIXED r$k 20 1s;EXEC
EVALSHA `+scriptSHA+` 2 c$k r$k
SELECT 1;INCR c$k;DEL c$k;HSET hash $n $n;HLEN hash;SELECT 0`, "\n")

var rareCommands = []string{
	"DEL $key", "RENAME $key $key", "PEXPIRE $key $k", "RL.BAN r$k FOREVER", "LTRIM list 3 -3", "ZREMRANGEBYRANK zset 0 $k",
	"SELECT 1;FLUSHDB;SELECT 0",
}

// Next returns the next step.
func (s *Stream) Next() Step {
	if s.step++; s.step == 1 {
		return Step{Commands: [][]string{{"SCRIPT", "LOAD", script}}}
	}
	line := s.pick(streamCommands...)
	if s.rng.IntN(100) == 0 {
		line = s.pick(rareCommands...)
	}
	step := Step{Wait: time.Duration(s.rng.IntN(2)) * time.Millisecond}
	for command := range strings.SplitSeq(line, ";") {
		words := strings.Fields(command)
		for i := range words {
			words[i] = s.fill(words[i])
		}
		step.Commands = append(step.Commands, words)
	}
	return step
}

func (s *Stream) pick(choices ...string) string { return choices[s.rng.IntN(len(choices))] }

func (s *Stream) fill(word string) string {
	return strings.NewReplacer(
		"$key", s.pick("long", "leases", "hash", "zset", "list", "set", "s1", "s2", "r1", "c1", "h1", "z1", "s3", "c2", "c3"),
		"$k", fmt.Sprint(s.rng.IntN(5)),
		"$n", fmt.Sprint(1+s.rng.IntN(400)),
		"$text", strings.Repeat("x", 1<<s.rng.IntN(13)),
		"$algorithm", s.pick("SLIDING", "FIXED", "COUNTER", "BUCKET"),
		"$window", s.pick("100ms", "1s"),
	).Replace(word)
}

// Play sends a step's commands in one write, and returns their replies.
func (c *Client) Play(step Step) (replies []string) {
	c.t.Helper()
	var batch strings.Builder
	for _, words := range step.Commands {
		batch.WriteString(Encode(words...))
	}
	c.Send(batch.String())
	for range step.Commands {
		replies = append(replies, c.Receive().String())
	}
	return replies
}
