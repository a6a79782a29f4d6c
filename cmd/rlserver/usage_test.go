package main

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// usageRows runs the subcommand, and returns its rows without the header.
func usageRows(t *testing.T, args ...string) [][]string {
	t.Helper()
	p := start(t, append([]string{"usage"}, args...)...)
	require.Zero(t, p.ExitCode(), p.Log())
	rows, err := csv.NewReader(strings.NewReader(p.Log())).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"key", "unit", "start", "end", "used"}, rows[0])
	return rows[1:]
}

func TestUsageListsOpenAndKeptFixedWindows(t *testing.T) {
	port := resptest.FreePort(t)
	c := start(t, "--port", port).Dial("tcp", loopback(port))
	// row makes a call, and returns the row of its window.
	row := func(key, unit string, window time.Duration, used, options string) []string {
		var allowed, limit, remaining, retry, endMs int64
		reply := c.Do(fmt.Sprintf("RL.FIXED %s 9 %v COST %s %s", key, window, used, options))
		_, err := fmt.Sscanf(reply, "[%d %d %d %d %d]", &allowed, &limit, &remaining, &retry, &endMs)
		require.NoError(t, err, reply)
		end := time.UnixMilli(endMs).UTC()
		return []string{key, unit, end.Add(-window).Format(time.RFC3339Nano), end.Format(time.RFC3339Nano), used}
	}
	const short = 100 * time.Millisecond
	want := [][]string{
		row("org:a", "", time.Hour, "2", ""),
		row("org:a", "tokens", time.Hour, "3", "OF tokens"),
		row("org:kept", "", short, "4", "KEEP 1m"),
		row("org:locked", "", time.Hour, "9", ""),
	}
	row("org:locked", "", time.Hour, "1", "LOCKOUT 2h")
	row("org:only-locked", "", time.Hour, "10", "LOCKOUT 2h")
	row("org:a", "", time.Hour, "5", "SHADOW")
	row("org:shadow", "", short, "5", "SHADOW KEEP 1m")
	row("org:ended", "", short, "5", "")
	row("other", "", time.Hour, "5", "")
	c.Do("RL.SLIDING org:a 5 1h")
	c.Do("SET org:text 1")
	time.Sleep(short)

	assert.ElementsMatch(t, want, usageRows(t, "redis://"+loopback(port), "--match", "org:*"))
	assert.Empty(t, usageRows(t, "redis://"+loopback(port), "--match", "nobody"))
}

func TestUsageKeepsKeysAsText(t *testing.T) {
	for key, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@a": "'@a", "'a": "''a", "\t=a": "\"'\t=a\"", "\r=a": "\"'\r=a\"",
		"\n=a": "\"'\n=a\"", "a;=1": `"a;=1"`, "a,\"b\"\r\n": "\"a,\"\"b\"\"\r\n\"", "a=\x00\xff": "a=\x00\xff", "": "",
	} {
		port := resptest.FreePort(t)
		start(t, "--port", port).Dial("tcp", loopback(port)).Call("RL.FIXED", key, "5", "1h")
		var out strings.Builder
		require.NoError(t, writeUsage(t.Context(), &out, connectTo(t, port), "*"))
		assert.Contains(t, out.String(), "used\n"+want+",,2", "%q", key)
	}
}

func TestUsageConnectsInEveryWay(t *testing.T) {
	port, tlsPort, socket, cert := resptest.FreePort(t), resptest.FreePort(t), filepath.Join(t.TempDir(), "s"), resptest.NewCertificate(t)
	c := start(t, "--port", port, "--unixsocket", socket, "RLSERVER_REQUIREPASS=a/b", "--tls-port", tlsPort,
		"--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", cert.CertFile).Dial("tcp", loopback(port))
	for _, command := range []string{"AUTH a/b", "SELECT 3", "RL.FIXED k 5 1h"} {
		require.NotRegexp(t, "^-", c.Do(command))
	}
	for _, args := range [][]string{
		{"redis://:a%2Fb@" + loopback(port) + "/3"},
		{"redis://" + loopback(port) + "/3", "RLSERVER_PASSWORD=a/b"},
		{"unix://default:a%2Fb@" + socket + "?db=3"},
		{"rediss://:a%2Fb@" + loopback(tlsPort) + "/3", "--cacert", cert.CertFile, "--cert", cert.CertFile, "--key", cert.KeyFile},
	} {
		assert.Len(t, usageRows(t, args...), 1, args)
	}
}

func TestUsageSaysWhatIsWrongWithoutThePassword(t *testing.T) {
	port := resptest.FreePort(t)
	addr := loopback(port)
	start(t, "--port", port, "RLSERVER_REQUIREPASS=other").Dial("tcp", addr)
	for args, want := range map[string]string{
		"redis://:hunter2@" + addr:                           "WRONGPASS",
		"redis://" + addr:                                    "NOAUTH",
		"redis://:hunter2@" + loopback(resptest.FreePort(t)): "connection refused",
		"redis://:hunter2@" + addr + "/x":                    "invalid database number",
		"redis://:hunter2@" + addr + " --cacert x":           "TLS is off",
		"rediss://:hunter2@" + addr + " --cacert missing":    "--cacert: open missing",
		"redis://:my hunter2@" + addr:                        "want one URL",
		"redis://:1/hunter2@" + addr:                         "want one URL",
		"redis://:hunter2%@" + addr:                          "want one URL",
		":hunter2@" + addr:                                   "want one URL",
	} {
		p := start(t, strings.Fields("usage "+args)...)
		assert.Equal(t, 1, p.ExitCode(), args)
		assert.Contains(t, p.Log(), want, args)
		assert.NotContains(t, p.Log(), "hunter2", args)
	}
}

func connectTo(t *testing.T, port string) *redis.Conn {
	t.Helper()
	client, err := (&connectOptions{URL: []string{"redis://" + loopback(port)}}).connect(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client.Conn()
}

// afterFirstPage is an output that does something when its first rows arrive.
type afterFirstPage struct{ do func() }

func (w *afterFirstPage) Write(p []byte) (int, error) {
	if w.do != nil {
		w.do()
		w.do = nil
	}
	return len(p), nil
}

const manyKeys = 6000 // several pages of a scan

func chargeManyKeys(t *testing.T, conn *redis.Conn) {
	t.Helper()
	_, err := conn.Pipelined(t.Context(), func(pipeline redis.Pipeliner) error {
		for i := range manyKeys {
			pipeline.Do(t.Context(), "RL.FIXED", i, 5, "1h")
		}
		return nil
	})
	require.NoError(t, err)
}

func TestUsageFailsIfTheServerRestarts(t *testing.T) {
	port := resptest.FreePort(t)
	server := start(t, "--port", port)
	server.Dial("tcp", loopback(port))
	conn := connectTo(t, port)
	chargeManyKeys(t, conn)
	assert.Error(t, writeUsage(t.Context(), &afterFirstPage{func() {
		require.NoError(t, server.Process.Kill())
		server.ExitCode()
		start(t, "--port", port).Dial("tcp", loopback(port))
	}}, conn, "*"))
}

func TestUsageOfAClusterIsWholeOrFails(t *testing.T) {
	var ports, peers []string
	for range 3 {
		ports, peers = append(ports, resptest.FreePort(t)), append(peers, loopback(resptest.FreePort(t)))
	}
	var nodes []*resptest.Process
	for i, port := range ports {
		nodes = append(nodes, start(t, "--port", port, "--dir", t.TempDir(), "--cluster-addr", peers[i],
			"--cluster-peers", strings.Join(peers, ","), "--cluster-shards", "3", "RLSERVER_CLUSTER_SECRET=s"))
	}
	c := nodes[0].Dial("tcp", loopback(ports[0]))
	leaders := regexp.MustCompile(`leader=[^,]+`)
	require.Eventually(t, func() bool {
		distinct := map[string]bool{}
		for _, leader := range leaders.FindAllString(c.Do("INFO cluster"), -1) {
			distinct[leader] = true
		}
		return len(distinct) == 3 && !distinct["leader=none"] && c.Do("DBSIZE") == "0"
	}, resptest.Patience, 20*time.Millisecond, "each node should lead one shard")
	conn := connectTo(t, ports[0])
	chargeManyKeys(t, conn)

	listed := map[string]bool{}
	rows := usageRows(t, "redis://"+loopback(ports[1]))
	for _, row := range rows {
		listed[row[0]] = true
	}
	assert.Len(t, rows, manyKeys)
	assert.Len(t, listed, manyKeys)

	// The first page is half of the first shard.
	leader := slices.Index(peers, strings.TrimPrefix(leaders.FindString(c.Do("INFO cluster")), "leader="))
	other := (leader + 1) % len(nodes)
	c, conn = nodes[other].Dial("tcp", loopback(ports[other])), connectTo(t, ports[other])
	err := writeUsage(t.Context(), &afterFirstPage{func() {
		require.NoError(t, nodes[leader].Process.Kill())
		nodes[leader].ExitCode()
		require.Eventually(t, func() bool { return c.Do("DBSIZE") == fmt.Sprint(manyKeys) }, resptest.Patience, 20*time.Millisecond)
	}}, conn, "*")
	assert.ErrorContains(t, err, "invalid cursor")
}
