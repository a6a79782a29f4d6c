package interop

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const apiToken = "only-for-these-tests"

// curlAPI returns the body of the response, and then its status.
func curlAPI(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "curl", append([]string{"-sS", "--noproxy", "*", "-w", " %{http_code}", "-H", "Authorization: Bearer " + apiToken}, args...)...)
}

// restartWithAPI returns the URL of the node's --api.
func (n *node) restartWithAPI(t *testing.T) string {
	t.Helper()
	addr := loopback + ":" + resptest.FreePort(t)
	n.stop()
	t.Setenv("RLSERVER_API", addr)
	n.start()
	n.cluster.settle()
	return "http://" + addr
}

func startWithAPI(t *testing.T, args ...string) (s *server, url string) {
	t.Helper()
	addr := loopback + ":" + resptest.FreePort(t)
	s = start(t, rlserver, append(args, "--api", addr)...)
	s.Dial("tcp", addr).Conn.Close()
	return s, "http://" + addr
}

func TestUpstashClientsWorkUnchanged(t *testing.T) {
	check := func(t *testing.T, url string) {
		assert.Contains(t, run(t, "node", "node/upstash.mjs", url, apiToken), "all passed")
		assert.Contains(t, curlAPI(t, url+"/info/stats"), `unknown_commands:0\r\n`)
	}
	t.Run("server", func(t *testing.T) {
		_, url := startWithAPI(t, "--requirepass", apiToken)
		check(t, url)
	})
	t.Run("follower", func(t *testing.T) {
		c := startCluster(t, 1)
		check(t, c.others(c.leader(0))[0].restartWithAPI(t))
	})
}

func TestCurlSharesCountsWithRedisClients(t *testing.T) {
	s, url := startWithAPI(t)
	assert.Regexp(t, `^{"result":\[1,5,4,0,\d+\]} 200$`, curlAPI(t, url+"/rl.sliding/login:ada/5/1m"))
	assert.Contains(t, s.dial().Do("RL.SLIDING login:ada 5 1m"), "[1 5 3 ")
	assert.Contains(t, curlAPI(t, url, "-d", `["RL.SLIDING", "login:ada", 5, "1m", "COST", 2]`), `{"result":[1,5,1,`)
	assert.Regexp(t, `^{"result":"OK"} 200$`, curlAPI(t, url+"/set/k?EX=100", "-H", "Expect: 100-continue", "-d", "a=b&c"))
	assert.Equal(t, `"a=b&c"`, s.dial().Do("GET k"))
}

func TestAPipelineOverHTTPSpansShards(t *testing.T) {
	c := startCluster(t, 3)
	url := c.nodes[0].restartWithAPI(t)
	var commands [][]any
	var want []string
	for i := range 100 {
		commands, want = append(commands, []any{"INCRBY", fmt.Sprint("k", i), i}), append(want, fmt.Sprintf(`{"result":%d}`, i))
		if i%30 == 0 {
			commands, want = append(commands, []any{}), append(want, `{"error":"ERR the command is empty"}`)
			commands, want = append(commands, []any{"DBSIZE"}), append(want, fmt.Sprintf(`{"result":%d}`, i+1))
		}
	}
	body, err := json.Marshal(commands)
	require.NoError(t, err)
	assert.Equal(t, "["+strings.Join(want, ",")+"] 200", curlAPI(t, url+"/pipeline", "-d", string(body)))
	assert.Equal(t, `[{"result":1},{"result":1}] 200`, curlAPI(t, url+"/multi-exec", "-d", `[["INCR","{a}1"],["INCR","{a}2"]]`))
	assert.Regexp(t, `^{"error":"CROSSSLOT .* 400$`, curlAPI(t, url+"/multi-exec", "-d", `[["INCR","k1"],["INCR","k2"]]`))
	assert.Regexp(t, `^{"result":"1"} 200$`, curlAPI(t, url+"/get/k1"))
	assert.Contains(t, run(t, "node", "node/upstash.mjs", url, apiToken, "a hash tag in the prefix"), "all passed")

	for _, n := range c.nodes[1:] {
		n.kill()
	}
	c.await("the node gives up", func() bool { return !c.nodes[0].ready() })
	// A command that was on its way to a lost leader is uncertain, and the next is not.
	c.await("a command is not run", func() bool { return strings.HasSuffix(curlAPI(t, url+"/incr/k1"), " 503") })
}
