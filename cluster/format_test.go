package cluster_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/cluster"
	"rlserver/internal/resptest"
)

var writeFormat = flag.Bool("write-format", false, "add a cluster of the current format to testdata")

const storedShards = 2

// withFixedName gives a node an address that is the same in every run, since its
// directory records it. The fixture's network resolves the name.
func withFixedName(i int, n *node) {
	n.listen, n.addr = n.addr, fmt.Sprintf("node%d.invalid:7379", i)
}

func copyOf(stored string) func(i int, n *node) {
	return func(i int, n *node) {
		require.NoError(n.f.t, os.CopyFS(n.dir, os.DirFS(filepath.Join(stored, fmt.Sprint("node", i)))))
	}
}

// Each cluster in testdata was written by the first build that had its format, and
// must never be written again. Beside it are the replies that that build gave.
func TestEveryFormatStillOpens(t *testing.T) {
	if *writeFormat {
		writeFormatFixture(t, fmt.Sprint("testdata/format", cluster.Format))
	}
	stored, err := filepath.Glob("testdata/format*.replies")
	require.NoError(t, err)
	require.NotEmpty(t, stored)
	for _, file := range stored {
		t.Run(filepath.Base(file), func(t *testing.T) {
			replies, err := os.ReadFile(file)
			require.NoError(t, err)
			f := newFixture(t, storedShards, withFixedName, copyOf(strings.TrimSuffix(file, ".replies")))
			f.settle()
			c := f.nodes[0].dial()
			for line := range strings.Lines(string(replies)) {
				command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
				require.Equal(t, want, resptest.WithoutNewFields(f.do(c, command), want), command)
			}
			f.eventually(func() bool {
				keys := f.nodes[0].service.Status().Keys.Keys()
				return !slices.ContainsFunc(f.nodes, func(n *node) bool { return n.service.Status().Keys.Keys() != keys })
			}, "the copies differ")

			// The log now has entries of two formats, and every node must read it again.
			for _, n := range f.nodes {
				n.kill()
			}
			for _, n := range f.nodes {
				n.start()
			}
			f.settle()
			c = f.nodes[1].dial()
			require.Regexp(t, `^\[1 5000 2999 `, f.do(c, "RL.SLIDING long 5000 1h"))
			require.Regexp(t, `^\[0 `, f.do(c, "RL.FIXED banned 5 1m"))
		})
	}
}

// writeFormatFixture leaves each shard with a snapshot, a log that has been cut, and entries after the snapshot.
func writeFormatFixture(t *testing.T, dir string) {
	t.Helper()
	require.NoDirExists(t, dir)
	f := newFixture(t, storedShards, withFixedName, func(_ int, n *node) { n.clock.StepWall(-12 * time.Second) })
	f.settle()
	c := f.nodes[0].dial()
	send := func(format string, args ...any) {
		for command := range strings.SplitSeq(fmt.Sprintf(format, args...), ";") {
			require.NotRegexp(t, "^-", f.do(c, command), command)
		}
	}
	advance := func(d time.Duration) {
		for _, n := range f.nodes {
			n.clock.Advance(d)
		}
	}
	send("SET flushed x;FLUSHALL;SET deleted x;SET text %s;SET n 1 EX 100;SCRIPT LOAD return(7)", strings.Repeat("x", 2100))
	for i := range 1000 {
		advance(time.Millisecond)
		if i%2 == 0 {
			send("RL.SLIDING long 5000 1h COST %d", 3+i/2%3)
		}
		if i%7 == 0 {
			send("HSET hash f%d %[1]d;RPUSH list %[1]d;ZADD zset %[1]d.5 m%[1]d", i)
		}
		if i == 950 {
			send("RL.ALL short SLIDING 5 1m AND short FIXED 5 7h ALIGNED AND short COUNTER 5 1m AND short BUCKET 5 1h;RL.BAN banned FOREVER")
			send("RL.ALL tokens SLIDING 5 1m ID a AND tokens BUCKET 5 1h ID a AND tokens FIXED 5 month TZ Asia/Tokyo DAY 31 ID a SHADOW")
			send("RL.FIXED locked 0 1m LOCKOUT 1h;RL.ACQUIRE leases 5 1m a;HSET h a b;RPUSH l a;ZADD z 1 a")
			for range 600 { // so that the entries that outlast the snapshot are small
				send("INCR {a}n;INCR {b}n")
			}
			advance(11 * time.Second)
			f.eventually(func() bool {
				return !slices.ContainsFunc(f.nodes, func(n *node) bool {
					snapshots, _ := filepath.Glob(filepath.Join(n.dir, "shard*", "snapshots", "*[0-9]"))
					return len(snapshots) < storedShards
				})
			}, "a shard has no snapshot")
			send("DEL deleted;HDEL hash f0;LPOP list;ZPOPMIN zset;RL.ACQUIRE leases 5 2m b;PEXPIRE text 5000;SELECT 3;SET other 1;SELECT 0")
			send("RL.SLIDING late 5 1m COST 2 ID b;RL.BAN week 7d")
		}
	}
	for _, n := range f.nodes {
		f.isolate(n)
	}
	for i, n := range f.nodes {
		n.shutDown(0)
		require.NoError(t, os.CopyFS(filepath.Join(dir, fmt.Sprint("node", i)), os.DirFS(n.dir)))
	}
	for _, n := range f.nodes {
		f.rejoin(n)
		n.start()
	}
	f.settle()
	require.NoError(t, os.WriteFile(dir+".replies", []byte(recordReplies(f, f.nodes[0].dial())), 0o600))
}

func recordReplies(f *fixture, c *resptest.Client) string {
	var replies strings.Builder
	for command := range strings.SplitSeq("DBSIZE;GET text;PTTL text;GET n;PTTL n;HGETALL hash;LRANGE list 0 -1;ZRANGE zset 0 -1 WITHSCORES;"+
		"HGETALL h;LRANGE l 0 -1;ZRANGE z 0 -1 WITHSCORES;RL.SLIDING long 1000 1h;RL.SLIDING long 5000 1h;RL.INFO short;RL.INFO banned;RL.INFO week;"+
		"RL.INFO locked;RL.INFO leases;RL.SLIDING late 5 1m COST 2 ID b;RL.SETTLE tokens a 3;RL.INFO tokens;"+
		"EVALSHA bc70ae583496ef68242126e5f723b4224435af02 0;SELECT 3;GET other", ";") {
		fmt.Fprintln(&replies, command, "=>", f.do(c, command))
	}
	return replies.String()
}
