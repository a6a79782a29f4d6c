package interop

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const alarm = "it is not limiting"

func (s *server) requireNoAlarm(t *testing.T) {
	t.Helper()
	require.Contains(t, s.dial().Call("INFO", "stats").Text, "unknown_commands:0\r\n", s.Log())
	require.NotContains(t, s.Log(), alarm)
}

// infoField returns the value of a field of INFO.
func (s *server) infoField(t *testing.T, name string) string {
	t.Helper()
	c := s.dial()
	defer c.Conn.Close()
	match := regexp.MustCompile(`(?m)^` + name + `:(.*)\r$`).FindStringSubmatch(c.Call("INFO", "all").Text)
	require.NotNil(t, match, name)
	return match[1]
}

// startWithEveryType returns a server that has one key of each type, named for it.
func startWithEveryType(t *testing.T, args ...string) *server {
	t.Helper()
	s := start(t, rlserver, args...)
	c := s.dial()
	for _, line := range []string{
		"SET string 1234567", "RPUSH list a b", "SADD set a b c", "HSET hash a 1 b 2 c 3 d 4", "ZADD zset 1 a", "RL.FIXED ratelimit 5 1h",
	} {
		require.NotRegexp(t, "^-", c.Do(line))
	}
	return s
}

// firstLines returns the start of what a program prints until it is stopped.
func firstLines(t *testing.T, n int, program string, args ...string) (lines []string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for in := bufio.NewScanner(output); len(lines) < n && in.Scan(); {
		lines = append(lines, in.Text())
	}
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	require.Len(t, lines, n)
	return lines
}

func TestRedisBenchmarkRunsItsOwnTests(t *testing.T) {
	manual, err := os.ReadFile("../docs/drop-in.md")
	require.NoError(t, err)
	line := regexp.MustCompile(`redis-benchmark -p \d+ (-t \S+ -q)`).FindSubmatch(manual)
	require.NotNil(t, line)

	s := start(t, rlserver)
	few := []string{"-p", s.port, "-n", "200", "-c", "4", "-r", "1000"}
	listed := run(t, "redis-benchmark", append(few, strings.Fields(string(line[1]))...)...)
	s.requireNoAlarm(t)
	// With no list it ends at its last test, which is of streams.
	unlisted, _ := exec.CommandContext(t.Context(), "redis-benchmark", append(few, "-q")...).CombinedOutput()
	assert.Contains(t, string(unlisted), "unknown command 'XADD'")
	for test := range strings.FieldsSeq("PING_INLINE SET GET INCR LPUSH RPUSH LPOP RPOP SADD HSET SPOP ZADD ZPOPMIN LRANGE_600 MSET") {
		finished := `\b` + test + `( \(.*\))?: \S+ requests per second`
		assert.Regexp(t, finished, listed)
		assert.Regexp(t, finished, string(unlisted))
	}
}

func TestRedisCLIShowsTrueFigures(t *testing.T) {
	s := startWithEveryType(t)
	cli := func(args ...string) string { return run(t, "redis-cli", append([]string{"-p", s.port}, args...)...) }

	t.Run("stat", func(t *testing.T) {
		// Keys, memory, clients, blocked clients, requests and connections.
		row := firstLines(t, 3, "redis-cli", "-p", s.port, "--stat", "-i", "0.01")[2]
		assert.Regexp(t, `^6 +`+s.infoField(t, "used_memory")+`B +[23] +0 +\d+ \(\+0\) +3 *$`, row)
	})
	t.Run("scan", func(t *testing.T) {
		assert.ElementsMatch(t, []string{"string", "list", "set", "hash", "zset", "ratelimit"}, strings.Fields(cli("--scan")))
	})
	t.Run("bigkeys", func(t *testing.T) {
		output := cli("--bigkeys")
		for name, size := range map[string]string{"string": "7 bytes", "list": "2 items", "set": "3 members", "hash": "4 fields", "zset": "1 members"} {
			assert.Contains(t, output, fmt.Sprintf("%q has %s", name, size))
		}
	})
	t.Run("memkeys", func(t *testing.T) {
		total := 0
		for _, match := range regexp.MustCompile(`(?m)^1 \w+ with ([1-9]\d*) bytes`).FindAllStringSubmatch(cli("--memkeys"), -1) {
			size, err := strconv.Atoi(match[1])
			require.NoError(t, err)
			total += size
		}
		assert.Equal(t, s.infoField(t, "used_memory"), strconv.Itoa(total))
	})
	t.Run("keystats", func(t *testing.T) {
		assert.Contains(t, cli("--keystats"), "Keys size:    "+s.infoField(t, "used_memory")+"B")
	})
	t.Run("latency", func(t *testing.T) {
		assert.Regexp(t, `^\d+ \d+ [\d.]+ [1-9]\d*$`, cli("--latency", "-i", "0.1"))
	})
	s.requireNoAlarm(t)
}

func TestKeysInSeveralSlotsRaiseTheAlarm(t *testing.T) {
	n := startCluster(t, 3).nodes[0]
	assert.Regexp(t, "^CROSSSLOT ", n.call("EVAL", "return 1", "2", "{a}:window", "{b}:window").Text)
	n.cluster.await("the node warns", func() bool { return strings.Contains(n.Log(), alarm) })
	assert.Regexp(t, "several slots.*"+alarm+".* command=eval", n.Log())
	assert.Equal(t, "count=1", n.infoField(t, "errorstat_CROSSSLOT"))
}
