package interop

import (
	"bufio"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A spender is a client in cluster mode. It makes n attempts on a key, and returns how
// many were admitted. Each has a token, and is sent again until it is decided.
type spender func(key string, n int) (admitted int)

func goRedisSpender(t *testing.T, seed *node) spender {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{seed.addr()}})
	t.Cleanup(func() { client.Close() })
	token := 0
	return func(key string, n int) (admitted int) {
		for range n {
			token++
			seed.cluster.await("go-redis gets a decision", func() bool {
				decision, err := client.Do(t.Context(), "RL.SLIDING", key, limit, "1h", "ID", token).Int64Slice()
				if err == nil {
					admitted += int(decision[0])
				}
				return err == nil
			})
		}
		return admitted
	}
}

// programSpender talks to a program that reads "key n", and prints the count.
func programSpender(t *testing.T, seed *node, language, program string) spender {
	cmd := exec.CommandContext(t.Context(), language, program, seed.host, seed.port, strconv.Itoa(limit))
	cmd.Stderr = t.Output()
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	counts := bufio.NewReader(out)
	return func(key string, n int) (admitted int) {
		_, err := fmt.Fprintln(in, key, n)
		require.NoError(t, err)
		_, err = fmt.Fscanln(counts, &admitted)
		require.NoError(t, err)
		return admitted
	}
}

func TestClusterClientsCountExactlyAcrossAChangeOfLeader(t *testing.T) {
	c := startCluster(t, 3)
	spenders := map[string]spender{
		"go-redis": goRedisSpender(t, c.nodes[0]),
		"ioredis":  programSpender(t, c.nodes[0], "node", "node/cluster.mjs"),
		"redis-py": programSpender(t, c.nodes[0], "python", "python/cluster.py"),
	}
	spendOnAll := func(n, want int) {
		for name, spend := range spenders {
			for _, tag := range slotTags {
				assert.Equal(t, want, spend(tag+name, n), "%s on %s", name, tag)
			}
		}
	}
	const third = limit / 3
	spendOnAll(third, third)

	killed := c.nodes[0]
	killed.kill()
	spendOnAll(third, third)

	killed.start()
	c.settle()
	c.nodes[1].stop()
	spendOnAll(third+10, third)
}

func TestRedisCLIInClusterMode(t *testing.T) {
	c := startCluster(t, 3)
	cli := func(n *node, words string) string {
		return run(t, "redis-cli", append([]string{"-c", "-h", n.host, "-p", n.port}, strings.Fields(words)...)...)
	}
	for shard, tag := range slotTags {
		slot, err := strconv.Atoi(cli(c.nodes[0], "CLUSTER KEYSLOT "+tag))
		require.NoError(t, err)
		assert.Equal(t, shard, slot*len(slotTags)/16384)
		for i, want := range []string{"^1\n2\n1\n", "^1\n2\n0\n", "^0\n2\n0\n"} {
			assert.Regexp(t, want, cli(c.nodes[i], "RL.SLIDING "+tag+" 2 1h"))
		}
	}
	assert.Regexp(t, "^CROSSSLOT ", cli(c.nodes[0], "MSET {a}x 1 {b}x 1"))
	assert.Equal(t, "3", cli(c.nodes[1], "DBSIZE"), "nothing was charged")
	assert.Contains(t, cli(c.nodes[2], "CLUSTER INFO"), "cluster_state:ok")
}
