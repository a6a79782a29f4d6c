package interop

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// templates are the commands of a random stream. A word in lower case is drawn
// from the pool of that name; a|b is a choice, ~ joins words into one choice,
// ? makes a word optional and + repeats it.
var templates = strings.Split(strings.TrimSpace(`
DEL key+
UNLINK key
EXISTS key+
TYPE key
RENAME key key
KEYS pattern
SCAN 0 COUNT 100000 MATCH~pattern? TYPE~type?
EXPIRE key ttl NX|XX|GT|LT? XX|GT?
PEXPIRE key ttl NX|XX|GT|LT?
EXPIREAT key at NX|XX|GT|LT?
PEXPIREAT key at NX|XX|GT|LT?
PERSIST key
TTL key
PTTL key
EXPIRETIME key
PEXPIRETIME key
GET skey
SET skey value NX|XX|IFEQ~value|IFNE~value|IFDEQ~digest|IFDNE~digest? GET? EX~ttl|PX~ttl|EXAT~at|PXAT~at|KEEPTTL?
SET skey int
SETEX skey ttl value
PSETEX skey ttl value
SETNX skey value
STRLEN skey
GETDEL skey
GETEX skey EX~ttl|PX~ttl|EXAT~at|PXAT~at|PERSIST?
MGET key+
MSET skey~value+
INCR skey
DECR skey
INCRBY skey int
DECRBY skey int
INCRBYFLOAT skey float
INCREX skey BYINT~int? LBOUND~int? UBOUND~int? SATURATE? EX~ttl|PX~ttl|EXAT~at|PXAT~at|PERSIST? ENX?
INCREX skey BYFLOAT~float LBOUND~float? UBOUND~float? SATURATE? EX~ttl?
HSET hkey member~value+
HSET hkey many~int+ many~int+ many~int+
HMSET hkey member~value+
HSETNX hkey member value
HGET hkey member
HMGET hkey member+
HGETALL hkey
HDEL hkey member|many+
HEXISTS hkey member
HINCRBY hkey member int
HINCRBYFLOAT hkey member float
HKEYS hkey
HVALS hkey
HLEN hkey
HSTRLEN hkey member
ZADD zkey NX|XX? GT|LT? CH? float~member+
ZADD zkey NX|XX? GT|LT? INCR float member
ZADD zkey index~many+ index~many+ index~many+ float~many+ float~many+ index~many+
ZADD lex 0~member+ 0~many+
ZINCRBY zkey float member
ZCARD zkey
ZCOUNT zkey bound bound
ZSCORE zkey member|many
ZRANK zkey member|many WITHSCORE?
ZRANGE zkey index index REV? WITHSCORES?
ZRANGE zkey bound bound BYSCORE REV? LIMIT~index~index? WITHSCORES?
ZRANGE lex edge edge BYLEX REV? LIMIT~index~index?
ZREVRANGE zkey index index WITHSCORES?
ZRANGEBYSCORE zkey bound bound WITHSCORES? LIMIT~index~index?
ZREVRANGEBYSCORE zkey bound bound LIMIT~index~index? WITHSCORES?
ZREM zkey member|many+
ZREMRANGEBYSCORE zkey bound index
ZREMRANGEBYRANK zkey index small
ZPOPMIN zkey small?
ZUNION 1|2|3 zkey zkey|ekey zkey? WITHSCORES?
ZUNION 2 zkey|none zkey|ekey WEIGHTS~float~float? AGGREGATE~SUM|AGGREGATE~MIN|AGGREGATE~MAX|AGGREGATE~COUNT? WITHSCORES
LPUSH lkey value+
RPUSH lkey value+ many+ many+ many+ many+
LPOP lkey small?
RPOP lkey small?
LINDEX lkey index
LRANGE lkey index index
LLEN lkey
LTRIM lkey small -1|-2|-3|index
SADD ekey member+
SADD ekey many+ many+ many+ many+ many+ many+ many+ many+
SREM ekey member|many+
SPOP e3|none|s1 1000
SPOP ekey 0
SCARD ekey
SISMEMBER ekey member|many
SMISMEMBER ekey member|many+
SMEMBERS ekey
SUNIONSTORE key|e3 ekey+
SDIFFSTORE key|e3 ekey+
MULTI
EXEC
EXEC
DISCARD
WATCH key+
UNWATCH
EVAL script 1 key value
EVALSHA sha 1 key value
EVAL_RO script 1 key value
EVALSHA_RO sha 0
SCRIPT LOAD script
SCRIPT EXISTS sha+
SCRIPT FLUSH ASYNC|SYNC?
PUBLISH member value
UNSUBSCRIBE member?
PING value?
ECHO value
SELECT 0|0|0|0|0|0|1|16
DBSIZE
CLIENT SETNAME edge
CLIENT GETNAME
COMMAND GETKEYS MSET|RENAME|GET|EVAL key 1 key value?
`), "\n")

var pools = map[string][]string{
	"key":     {"s1", "s2", "h1", "z1", "l1", "e1", "none", ""},
	"skey":    {"s1", "s1", "s2", "s2", "s3", "s3", "h1"},
	"hkey":    {"h1", "h2", "h2", "h2", "s1"},
	"zkey":    {"z1", "z2", "z2", "z2", "s1"},
	"lkey":    {"l1", "l2", "l2", "l2", "s1"},
	"ekey":    {"e1", "e2", "e2", "e2", "e3", "s1"},
	"member":  {"a", "b", "c", "ab", "", "10", "\x00\xff"},
	"value":   {"abc", "", "0", "7", "-3", "1.5", "007", " 1", "\r\n\x00", "9223372036854775807", strings.Repeat("v", 60)},
	"int":     {"0", "1", "2", "-1", "5", "100", "-100", "9223372036854775807", "-9223372036854775808", "1234567890123456789"},
	"float":   {"0", "1", "-1", "0.1", "0.2", "1.5", "1e3", "1E-7", "-2.5e-5", ".5", "5.", "+3", "1798761600123", "1798761600.123456", "3e18", "1e21", "123456789012345678901234", "inf", "-inf"},
	"bound":   {"-inf", "+inf", "(0", "0", "1", "(1", "1.5", "(1e3", "7", "50", "(inf", "-3"},
	"edge":    {"-", "+", "[a", "(a", "[b", "(m2", "[m1", "["},
	"index":   {"0", "0", "1", "2", "3", "7", "50", "130", "-1", "-1", "-2", "-200", "1000"},
	"small":   {"0", "1", "2", "3"},
	"at":      {"1", "4000000000", "4000000000001", "4000000000499", "4000000000500", "9007199254740991"},
	"pattern": {"*", "s?", "[hz]*", "[^s]1", "\\s1", "*[0-1]"},
	"type":    {"string", "hash", "zset", "set", "LIST"},
	"digest":  {"78af5f94892f3950", "0000000000000000", "short"}, // the first is that of "abc"
	"script":  {"return redis.call('GET', KEYS[1])", "return redis.pcall('SET', KEYS[1], ARGV[1])", "return {KEYS, ARGV}", "return ("},
	"sha":     {"d3c21d0c2b9ca22f82737626a27bcaf5d288f99f", "D3C21D0C2B9CA22F82737626A27BCAF5D288F99F", "0"},
	"junk":    {"", "x", "-1", "0", "1.5", "nan", "1e400", "9223372036854775807", "9223372036854775808", "NX", "EX", "LIMIT", "(", "0x10", "1 "},
}

// A stream makes random commands, about one in eight of them malformed.
type stream struct{ *rand.Rand }

func pick[T any](s stream, choices []T) T { return choices[s.IntN(len(choices))] }

func (s stream) next() []string {
	for {
		var words []string
		for part := range strings.FieldsSeq(pick(s, templates)) {
			words = s.expand(words, part)
		}
		if at := 1 + s.IntN(len(words)); s.IntN(8) == 0 {
			end := min(len(words), at+s.IntN(2))
			words = slices.Replace(words, at, end, []string{pick(s, pools["junk"])}[:s.IntN(2)]...)
		}
		if !dependsOnTiming(words) && !isUnspecified(words) {
			return words
		}
	}
}

func (s stream) expand(words []string, part string) []string {
	times := 1
	if rest, ok := strings.CutSuffix(part, "?"); ok {
		part, times = rest, s.IntN(2)
	} else if rest, ok := strings.CutSuffix(part, "+"); ok {
		part, times = rest, 1+s.IntN(4)
	}
	for range times {
		for word := range strings.SplitSeq(pick(s, strings.Split(part, "|")), "~") {
			words = append(words, s.draw(word))
		}
	}
	return words
}

func (s stream) draw(word string) string {
	switch {
	case word == "many": // enough to take a collection past its small form
		return fmt.Sprint("m", s.IntN(300))
	case word == "ttl": // no two alike, since GT and LT would then turn on timing
		return strconv.Itoa(1e7 + s.IntN(1e9))
	case pools[word] != nil:
		return pick(s, pools[word])
	case s.IntN(4) == 0:
		return strings.ToLower(word)
	}
	return word
}

// dependsOnTiming reports whether spoiling has made an expiry that is near.
func dependsOnTiming(words []string) bool {
	for i, word := range words {
		before := strings.ToUpper(words[max(0, i-1)])
		isTTL := before == "EX" || before == "PX" ||
			i == 2 && slices.Contains([]string{"EXPIRE", "PEXPIRE", "SETEX", "PSETEX"}, strings.ToUpper(words[0]))
		if n, err := strconv.Atoi(word); isTTL && err == nil && 0 < n && n < 1e7 {
			return true
		}
	}
	return false
}

var wholeDigest = regexp.MustCompile(` IFD\w+ [0-9A-F]{16} `)

// isUnspecified reports whether a call has no one reply to compare: a partial scan, a random member,
// BYLEX on scores that differ, or one that Redis answers twice.
func isUnspecified(words []string) bool {
	switch line := strings.ToUpper(strings.Join(words, " ")); {
	case strings.HasPrefix(line, "UNSUBSCRIBE "):
		return len(words) > 2
	case strings.Contains(line, " IFD") && strings.Contains(line, " GET"):
		return !wholeDigest.MatchString(line)
	case strings.HasPrefix(line, "COMMAND GETKEYS EVAL ") && len(words) > 4:
		// Redis reads the digits at the start of a count that EVAL itself would refuse.
		_, err := strconv.Atoi(words[4])
		return err != nil && strings.IndexAny(words[4], "123456789") == 0
	case strings.HasPrefix(line, "SPOP "):
		return len(words) == 2
	case strings.HasPrefix(line, "SCAN "):
		return !strings.HasPrefix(line, "SCAN 0 COUNT 100000")
	case strings.HasPrefix(line, "ZADD LEX "):
		return slices.ContainsFunc(pools["junk"], func(junk string) bool { return junk != "0" && slices.Contains(words, junk) }) ||
			slices.Contains(words, "10")
	}
	return false
}
