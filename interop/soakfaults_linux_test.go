package interop

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// A soakFault is mended when it returns.
type soakFault struct {
	name     string
	restarts bool
	cause    func()
}

func (s *soak) allFaults() []soakFault {
	if s.single() {
		n := s.nodes[0]
		return []soakFault{
			{"kill", true, func() { n.kill(); n.start() }},
			{"stop", true, func() { n.stop(); n.start() }},
			{"pause", false, func() {
				n.signal(syscall.SIGSTOP)
				time.Sleep(time.Duration(s.rng.Int64N(int64(callTimeout * 3 / 2))))
				n.signal(syscall.SIGCONT)
			}},
			{"fill the disk", false, func() {
				defer s.fillDisk(n, func() bool { return strings.Contains(n.call("INFO", "persistence").Text, "write_status:err") })()
				time.Sleep(300 * time.Millisecond)
			}},
		}
	}
	anyNode := func() *node { return s.nodes[s.rng.IntN(len(s.nodes))] }
	all := []soakFault{
		{"stop a node", true, func() {
			n := anyNode()
			n.stop()
			s.linger(0)
			n.start()
		}},
		{"fill a disk", true, func() {
			n := anyNode()
			mend := s.fillDisk(n, func() bool { return strings.Contains(n.Log(), "no space left on device") })
			require.Equal(s.t, 1, n.ExitCode())
			s.linger(0)
			mend()
			n.start()
		}},
	}
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		all = append(all, soakFault{name, strings.HasPrefix(name, "kill") || strings.HasPrefix(name, "empty"), func() {
			shard := s.rng.IntN(s.shards)
			faults[name](s.schedule, shard, s.leader(shard))
		}})
	}
	return all
}

// A condition lasts through a fault, and is ended once the servers have settled.
type condition func() (end func())

// harmWithRestarts causes every kind of fault, under every condition.
func (s *soak) harmWithRestarts(until time.Time) {
	// The steps begin last and end first, so that they never last long enough to be believed.
	s.harm(until, s.allFaults(), s.changeRules, s.changePasswords, s.changeSecret, s.flood, s.stepClocks)
}

// stepClocksForGood makes a step that the servers come to believe, if the soak lasts.
func (s *soak) stepClocksForGood() {
	for _, n := range s.nodes {
		s.setClock(n.ip, -40*day)
	}
}

func (s *soak) harmWithoutRestarts(until time.Time) {
	gentle := slices.DeleteFunc(s.allFaults(), func(f soakFault) bool { return f.restarts })
	s.harm(until, gentle, s.changeRules, s.changePasswords, s.changeSecret, s.flood)
}

// harm takes the faults in rounds, each in a new order. The first fault meets all
// the conditions at once, and any later one about half of them.
func (s *soak) harm(until time.Time, all []soakFault, conditions ...condition) {
	for i := 0; i == 0 || time.Now().Before(until); i++ {
		if i%len(all) == 0 {
			s.rng.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		}
		var ends []func()
		for _, begin := range conditions {
			if s.rng.IntN(2) == 0 || i == 0 {
				ends = append(ends, begin())
			}
		}
		fault := all[i%len(all)]
		s.tally.add("faults", fault.name, 1)
		fault.cause()
		s.settle()
		s.awaitEveryDoor()
		for _, end := range slices.Backward(ends) {
			end()
		}
		s.gauges.sampleAtRest(1)
		require.False(s.t, s.t.Failed(), "stopping after the fault %q", fault.name)
	}
}

// stepClocks never steps forward by under an hour, which a restarted node may take for downtime.
func (s *soak) stepClocks() (end func()) {
	s.tally.add("conditions", "clock steps", 1)
	steps := []time.Duration{-1000 * day, -time.Minute, 2 * day, 1000 * day}
	for _, n := range s.nodes {
		s.setClock(n.ip, steps[s.rng.IntN(len(steps))])
	}
	s.await("a step is noticed", func() bool {
		return slices.ContainsFunc(s.nodes, func(n *node) bool { return !strings.Contains(n.call("INFO").Text, "clock_doubt_ms:0\r") })
	})
	return func() {
		for _, n := range s.nodes {
			s.setClock(n.ip, 0)
		}
	}
}

func (s *soak) awaitEveryNode(what string, done func(n *node) bool) {
	for _, n := range s.nodes {
		s.await(what, func() bool { return done(n) })
	}
}

func (s *soak) changeRules() (end func()) {
	s.tally.add("conditions", "rules changed", 1)
	digest := sha256.Sum256([]byte(s.writeRules(s.changingRules.Add(1)/2 + 1)))
	return func() {
		s.awaitEveryNode("the new rules are in force", func(n *node) bool {
			info := n.call("INFO").Text
			return strings.Contains(info, fmt.Sprintf("rules_digest:%x", digest[:4])) && !strings.Contains(info, "rules_files_differ:1")
		})
		s.changingRules.Add(1)
	}
}

func (s *soak) changePasswords() (end func()) {
	s.tally.add("conditions", "passwords changed", 1)
	old := s.passwordVersion.Load()
	s.writeUsers(old, old+1)
	s.awaitEveryNode("the new password works", func(n *node) bool { return n.call("AUTH", "app", soakPassword(old+1)).Text == "OK" })
	s.writeUsers(s.passwordVersion.Add(1))
	return func() {
		s.awaitEveryNode("the old password fails", func(n *node) bool {
			return strings.HasPrefix(n.call("AUTH", "app", soakPassword(old)).Text, "WRONGPASS")
		})
	}
}

func (s *soak) changeSecret() (end func()) {
	if s.single() {
		return func() {}
	}
	s.tally.add("conditions", "secret changed", 1)
	reloads := func(n *node) int { return strings.Count(n.Log(), "secrets=2") }
	before := make(map[*node]int)
	for _, n := range s.nodes {
		before[n] = reloads(n)
	}
	s.secretVersion++
	s.writeSecrets(s.secretVersion-1, s.secretVersion)
	s.awaitEveryNode("both secrets are known", func(n *node) bool { return reloads(n) > before[n] })
	s.writeSecrets(s.secretVersion)
	return func() {}
}

// flood fills memory until no key can be added, and then until none can grow. It
// is costly, so it does nothing if there was one lately.
func (s *soak) flood() (end func()) {
	if time.Since(s.floodedAt) < 30*time.Second {
		return func() {}
	}
	s.tally.add("conditions", "memory full", 1)
	s.flooding.Add(1)
	c := s.newCaller(0)
	const batch, valueBytes = 500, 3000
	// send sends a command for each key of a batch, and reports whether most of them fit.
	send := func(first int, command string, args ...string) bool {
		var commands [][]string
		for i := range batch {
			commands = append(commands, append([]string{command, fmt.Sprint("flood:", first+i)}, args...))
		}
		var fitted int
		s.await("a batch is answered", func() bool {
			session := c.operatorAt(c.anyNode())
			session.patient = true
			replies, err := session.pipeline(commands...)
			fitted = len(replies)
			for _, reply := range replies {
				if failure := errorIn(reply); errors.Is(failure, errFull) {
					fitted--
				} else if failure != nil {
					return false
				}
			}
			return err == nil
		})
		return fitted > batch/2
	}
	var last int
	for ; send(last, "SET", ballast[:valueBytes]); last += batch {
		require.Less(s.t, last*valueBytes, soakCapMiB<<20, "the cap does not stop new keys")
	}
	for first := 0; send(first, "SET", ballast[:2*valueBytes]); first += batch {
		require.Less(s.t, first, last, "the cap does not stop keys growing")
	}
	return func() {
		defer c.close()
		for first := 0; first <= last; first += batch {
			require.True(s.t, send(first, "DEL"))
		}
		s.flooding.Add(1)
		s.floodedAt = time.Now()
	}
}

var ballast = strings.Repeat("x", 200<<10)

// fillDisk shrinks a node's disk to what is on it, and writes until the node has noticed.
func (s *soak) fillDisk(n *node, noticed func() bool) (mend func()) {
	resize := func(bytes int) error {
		return syscall.Mount("", filepath.Dir(n.dir), "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes))
	}
	c := s.newCaller(0)
	defer c.close()
	s.await("the disk is found full", func() bool {
		_ = resize(diskUsed(n)) // fails if more was written meanwhile
		for _, tag := range slotTags {
			_, _ = c.asOperator("SET", "ballast"+tag, ballast) // fails once it is full
		}
		return noticed()
	})
	return func() { require.NoError(s.t, resize(s.diskBytes())) }
}

func diskUsed(n *node) int {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(filepath.Dir(n.dir), &disk); err != nil {
		n.cluster.t.Error(err)
	}
	return int(disk.Blocks-disk.Bfree) * int(disk.Bsize)
}
