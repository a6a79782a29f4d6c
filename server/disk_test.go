package server

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/resptest"
	"rlserver/persist"
)

// newDiskFixture starts a server that keeps its keys on a disk, and returns how to stop it.
func newDiskFixture(t *testing.T, clock *enginetest.Clock, opts persist.Options) (f *fixture, stop func()) {
	t.Helper()
	e := engine.New(engine.Options{Clock: clock})
	opts.Logger = slog.New(slog.DiscardHandler)
	disk, err := persist.Open(t.Context(), e, opts)
	require.NoError(t, err)
	f = &fixture{t: t}
	f.serve(e, setup{Disk: disk})
	stopped := false
	stop = func() {
		if !stopped {
			stopped = true
			require.NoError(t, f.shutdown(resptest.Patience))
			require.NoError(t, disk.Close(context.Background()))
			e.Close()
		}
	}
	t.Cleanup(stop)
	return f, stop
}

func TestRestartsChangeNoReply(t *testing.T) {
	for seed := range uint64(2) {
		control, stream, rng := newFixture(t, setup{}), resptest.NewStream(seed), rand.New(rand.NewPCG(seed, 1))
		steady, disk := control.dial(), vfs.NewCrashableMem()
		for range 8 {
			f, stop := newDiskFixture(t, &control.clock, persist.Options{Dir: "/dir", FS: disk})
			restarted := f.dial()
			for range 1000 {
				step := stream.Next()
				control.clock.Advance(step.Wait)
				require.Equal(t, steady.Play(step), restarted.Play(step), "seed %d: %v", seed, step)
			}
			if rng.IntN(2) == 0 {
				disk = disk.CrashClone(vfs.CrashCloneCfg{})
			}
			require.NoError(t, restarted.Conn.Close())
			stop()
		}
	}
}

func TestAFailingDisk(t *testing.T) {
	var failing atomic.Bool
	start := func(interval time.Duration) (*fixture, *resptest.Client) {
		disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if failing.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				return syscall.EIO
			}
			return nil
		}))
		f, _ := newDiskFixture(t, new(enginetest.Clock), persist.Options{Dir: "/dir", FS: disk, Interval: interval})
		return f, f.dial()
	}
	says := func(c *resptest.Client, status string) func() bool {
		return func() bool { return strings.Contains(c.Do("INFO persistence"), "aof_last_write_status:"+status) }
	}
	always, careful := start(0)
	interval, quick := start(10 * time.Millisecond)

	failing.Store(true)
	assert.Contains(t, careful.Do("RL.FIXED k 5 1m"), "-MISCONF the disk is failing, so the command may or may not be kept")
	assert.Contains(t, careful.Do("RL.FIXED k 5 1m"), "-MISCONF the disk is failing, so the command was not run")
	assert.Error(t, always.service.Ready())
	assert.Contains(t, quick.Do("RL.FIXED k 5 1m"), "[1 5 4 ")
	require.Eventually(t, says(quick, "err"), resptest.Patience, time.Millisecond)
	assert.Contains(t, quick.Do("RL.FIXED k 5 1m"), "[1 5 3 ")
	assert.NoError(t, interval.service.Ready())

	failing.Store(false)
	require.Eventually(t, says(careful, "ok"), resptest.Patience, time.Millisecond)
	require.Eventually(t, says(quick, "ok"), resptest.Patience, time.Millisecond)
	assert.Contains(t, careful.Do("RL.FIXED k 5 1m"), "[1 5 3 ")
}

func TestSaving(t *testing.T) {
	assert.Contains(t, newFixture(t, setup{}).dial().Do("SAVE"), "start the server with --dir")

	f, _ := newDiskFixture(t, new(enginetest.Clock), persist.Options{Dir: "/dir", FS: vfs.NewMem(), Interval: time.Second})
	c, opened := f.dial(), f.setup.Disk.Status().SavedAt
	assert.Equal(t, fmt.Sprint(opened.Unix()), c.Do("LASTSAVE"))
	assert.Equal(t, "+Background saving started", c.Do("BGSAVE"))
	require.Eventually(t, func() bool { return c.Do("SAVE") == "+OK" }, resptest.Patience, time.Millisecond)
	assert.True(t, f.setup.Disk.Status().SavedAt.After(opened))
	c.Do("MULTI")
	assert.Equal(t, "-ERR Command not allowed inside a transaction", c.Do("SAVE"))
}

var writeFormat = flag.Bool("write-format", false, "add a directory of the current format to testdata")

// Each directory was written by the first build that had its format, and must
// never be written again. Beside it are the replies that that build gave.
func TestEveryFormatStillOpens(t *testing.T) {
	const dirOf = "testdata/format%d"
	if *writeFormat {
		writeFormatFixture(t, fmt.Sprintf(dirOf, persist.Format))
	}
	for format := 1; format <= persist.Format; format++ {
		stored, dir, clock := fmt.Sprintf(dirOf, format), t.TempDir(), new(enginetest.Clock)
		require.NoError(t, os.CopyFS(dir, os.DirFS(stored)))
		replies, err := os.ReadFile(stored + ".replies")
		require.NoError(t, err)
		f, _ := newDiskFixture(t, clock, persist.Options{Dir: dir})
		c := f.dial()
		for line := range strings.Lines(string(replies)) {
			command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
			require.Equal(t, want, resptest.WithoutNewFields(c.Do(command), want), "format %d: %s", format, command)
		}
	}
}

func writeFormatFixture(t *testing.T, dir string) {
	t.Helper()
	require.NoDirExists(t, dir)
	clock := new(enginetest.Clock)
	clock.StepWall(-time.Second)
	f, stop := newDiskFixture(t, clock, persist.Options{Dir: dir, Interval: time.Hour})
	c := f.dial()
	send := func(format string, args ...any) {
		for command := range strings.SplitSeq(fmt.Sprintf(format, args...), ";") {
			require.NotRegexp(t, "^-", c.Do(command), command)
		}
	}
	send("SET flushed x;FLUSHALL;SET deleted x;SET text %s;SET n 1 EX 100;SCRIPT LOAD return(7)", strings.Repeat("x", 2100))
	for i := range 1000 {
		clock.Advance(time.Millisecond)
		send("RL.SLIDING long 5000 1h COST %d", 1+i%3)
		if i%7 == 0 {
			send("HSET hash f%d %[1]d;RPUSH list %[1]d;ZADD zset %[1]d.5 m%[1]d", i)
		}
		if i == 950 {
			send("RL.ALL short SLIDING 5 1m AND short FIXED 5 7h ALIGNED AND short COUNTER 5 1m AND short BUCKET 5 1m;RL.BAN banned FOREVER")
			send("RL.ALL tokens SLIDING 5 1m ID a AND tokens BUCKET 5 1m ID a AND tokens FIXED 5 month TZ Asia/Tokyo DAY 31 ID a SHADOW")
			send("RL.FIXED locked 0 1m LOCKOUT 1h;RL.ACQUIRE leases 5 1m a;HSET h a b;RPUSH l a;ZADD z 1 a")
			send("RL.FIXED units 9 year MONTH 4 DAY 6 AT 09:30 OF tokens COST 2;RL.FIXED units 9 10ms KEEP 10s;RL.FIXED units 9 1h;RL.OVERRIDE units 5/minute FOR 1h")
			send("RL.BUCKET queue 1 1m;RL.BUCKET queue 1 1m DELAY 1h ID a;RL.SLIDING queue 1 1m;RL.SLIDING queue 1 1m DELAY 1h")
			require.NoError(t, f.setup.Disk.WaitDurable())
			send("RL.BUCKET queue 1 1m DELAY 1h ID b;RL.OVERRIDE queue unlimited")
			send("DEL deleted;HDEL hash f0;LPOP list;ZPOPMIN zset;RL.ACQUIRE leases 5 2m b;PEXPIRE text 5000;SELECT 3;SET other 1;SELECT 0")
		}
	}
	var replies strings.Builder
	require.NoError(t, f.setup.Disk.WaitDurable())
	stop()

	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	f, _ = newDiskFixture(t, clock, persist.Options{Dir: copied})
	c = f.dial()
	for command := range strings.SplitSeq("DBSIZE;GET text;PTTL text;GET n;PTTL n;HGETALL hash;LRANGE list 0 -1;ZRANGE zset 0 -1 WITHSCORES;"+
		"HGETALL h;LRANGE l 0 -1;ZRANGE z 0 -1 WITHSCORES;RL.SLIDING long 1000 1h;RL.SLIDING long 5000 1h;RL.INFO short;RL.INFO banned;"+
		"RL.INFO units;RL.INFO queue;RL.FIXED units 9 year OF tokens;"+
		"RL.BUCKET queue 1 1m DELAY 1h ID a;RL.SETTLE queue b 0;RL.BUCKET queue 1 1m DELAY 1h;RL.SLIDING queue 1 1m DELAY 1h;"+
		"RL.INFO locked;RL.INFO leases;RL.SETTLE tokens a 3;RL.INFO tokens;EVALSHA bc70ae583496ef68242126e5f723b4224435af02 0;SELECT 3;GET other", ";") {
		fmt.Fprintln(&replies, command, "=>", c.Do(command))
	}
	require.NoError(t, os.WriteFile(dir+".replies", []byte(replies.String()), 0o600))
}
