package interop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/internal/history"
	"rlserver/internal/resptest"
)

// A schedule does harm to a cluster while clients are at work.
type schedule struct {
	*cluster
	clients interface{ AwaitDecision(tb testing.TB) }
	rng     *rand.Rand
}

// Each fault is given the leader of a shard, and is mended when it returns.
var faults = map[string]func(s schedule, shard int, leader *node){
	"kill the leader": func(s schedule, shard int, leader *node) {
		leader.kill()
		s.goOnWithout(shard, leader)
		leader.start()
	},
	"pause the leader": func(s schedule, shard int, leader *node) {
		leader.signal(syscall.SIGSTOP)
		s.goOnWithout(shard, leader)
		leader.signal(syscall.SIGCONT)
	},
	"cut off the leader": func(s schedule, shard int, leader *node) {
		defer drop(s.t, []*node{leader}, s.others(leader))()
		defer drop(s.t, s.others(leader), []*node{leader})()
		s.goOnWithout(shard, leader)
		s.await("it is not ready", func() bool { return !leader.ready() })
	},
	"part the leader from one follower": func(s schedule, _ int, leader *node) {
		defer drop(s.t, []*node{leader}, s.others(leader)[:1])()
		s.linger(time.Second)
	},
	"kill the leader while a follower is behind": func(s schedule, shard int, leader *node) {
		behind := s.others(leader)[s.rng.IntN(2)]
		behind.kill()
		s.linger(0)
		leader.kill()
		behind.start()
		s.goOnWithout(shard, leader)
		leader.start()
	},
	"kill all": func(s schedule, _ int, _ *node) {
		for _, n := range s.nodes {
			n.signal(syscall.SIGSTOP) // so none outlives another
		}
		for _, n := range s.nodes {
			n.kill()
		}
		for _, i := range s.rng.Perm(len(s.nodes)) {
			s.nodes[i].start()
		}
	},
	"empty the leader's directory": func(s schedule, _ int, leader *node) {
		leader.kill()
		leader.wipe()
		leader.start()
		s.manage("add", leader.peerAddr)
	},
	"empty a follower's directory, and again as it gets its vote": func(s schedule, shard int, leader *node) {
		follower := s.others(leader)[0]
		for range 2 {
			follower.kill()
			follower.wipe()
			follower.start()
			s.awaitVote(shard, follower)
		}
		s.manage("add", follower.peerAddr)
	},
}

// awaitVote returns as soon as a node sees every node as a voter of a shard that is up.
func (s schedule) awaitVote(shard int, n *node) {
	s.await("it is made a voter", func() bool {
		shards := n.call("CLUSTER", "SHARDS").Items
		return len(shards) > shard && strings.Count(shards[shard].String(), `"online"`) == len(s.nodes)
	})
}

func (s schedule) goOnWithout(shard int, leader *node) {
	s.leader(shard, leader)
	s.linger(0)
}

// linger lets the clients work for a while more than least.
func (s schedule) linger(least time.Duration) {
	s.clients.AwaitDecision(s.t)
	time.Sleep(least + time.Duration(100+s.rng.IntN(300))*time.Millisecond)
}

func TestHistoriesOfProcessesUnderFaultsAreThoseOfOneCounter(t *testing.T) {
	withOneShardAndThree(t, func(t *testing.T, shards int) {
		t.Parallel() // they mostly wait
		inOwnNetwork(t, func(machines []machine) {
			c, seed := startCluster(t, shards, machines...), uint64(shards)
			var addrs []string
			for _, n := range c.nodes {
				addrs = append(addrs, n.addr())
			}
			recorded := history.Record(t, seed, func() []string { return addrs })
			s := schedule{c, recorded, rand.New(rand.NewPCG(seed, 0))}
			names := slices.Repeat(slices.Sorted(maps.Keys(faults)), 2)
			for _, i := range s.rng.Perm(len(names)) {
				s.linger(0)
				shard, began := s.rng.IntN(shards), time.Now()
				faults[names[i]](s, shard, c.leader(shard))
				c.settle()
				t.Logf("%s: settled after %v", names[i], time.Since(began).Round(time.Millisecond))
			}
			require.NotEmpty(t, recorded.Check(t), "no client met a fault")
		})
	})
}

func TestANodeWhoseDiskIsFullExitsAndTheOthersCarryOn(t *testing.T) {
	c := startCluster(t, 3)
	full, other := c.nodes[0], c.nodes[1]
	full.stop()
	full.enter = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"`, full.dir}
	full.start()
	c.manage("add", full.peerAddr)
	c.settle()
	filler := fmt.Sprintf("/proc/%d/root%s/filler", full.Cmd.Process.Pid, full.dir)
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, 64<<20), 0o600), syscall.ENOSPC)

	// Pebble has set some space aside.
	client, value := other.dial(), strings.Repeat("x", 100<<10)
	c.await("it finds the disk full", func() bool {
		for _, tag := range slotTags {
			client.Call("SET", tag, value)
		}
		return strings.Contains(full.Log(), "no space left on device")
	})
	require.Equal(t, 1, full.ExitCode())
	for _, tag := range slotTags {
		c.await("the others decide", func() bool { return client.Do("SET "+tag+" x") == "+OK" })
	}
}

func TestANodeStartsOnAFullDisk(t *testing.T) {
	c := startCluster(t, 1)
	full := c.nodes[0]
	full.stop()

	// The small disk outlives the node, in the mount namespace of another process.
	holder := resptest.Start(t, exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o size=128m tmpfs "$0" && echo mounted >&2 && exec sleep infinity`, full.dir))
	c.await("the disk is mounted", func() bool { return strings.Contains(holder.Log(), "mounted") })
	pid := fmt.Sprint(holder.Process.Pid)
	full.enter = []string{"nsenter", "--target", pid, "--user", "--mount", "--preserve-credentials", "--wd"}
	full.start()
	c.manage("add", full.peerAddr)
	c.settle()
	require.Equal(t, "OK", full.call("SET", "k", strings.Repeat("x", 1<<20)).Text)

	full.kill()
	require.ErrorIs(t, os.WriteFile("/proc/"+pid+"/root"+full.dir+"/filler", make([]byte, 128<<20), 0o600), syscall.ENOSPC)
	full.start()
	c.settle()
	require.Equal(t, "OK", full.call("SAVE").Text)
}

func TestALeaderThatIsMostlyStoppedHandsOver(t *testing.T) {
	c := startCluster(t, 1)
	leader := c.leader(0)
	observer := c.others(leader)[0]
	c.await("another node leads", func() bool {
		for range 5 {
			leader.signal(syscall.SIGSTOP)
			time.Sleep(90 * time.Millisecond)
			leader.signal(syscall.SIGCONT)
			time.Sleep(10 * time.Millisecond)
		}
		return !slices.Contains(observer.leaders(), leader.peerAddr)
	})
}
