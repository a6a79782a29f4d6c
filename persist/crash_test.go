package persist

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
)

// A crashingFS takes a picture of the disk at one of its operations, as a loss of
// power then would leave it.
type crashingFS struct {
	disk      *vfs.MemFS
	rng       *rand.Rand
	countdown atomic.Int64
	told      *atomic.Int64 // the last number that was acknowledged

	crashed     chan struct{}
	after       *vfs.MemFS
	toldByCrash int
}

func (c *crashingFS) MaybeError(op errorfs.Op) error {
	if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && c.countdown.Add(-1) == 0 {
		c.toldByCrash = int(c.told.Load())
		c.after = c.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: []int{0, 50, 100}[c.rng.IntN(3)], RNG: c.rng})
		close(c.crashed)
	}
	return nil
}

func (*crashingFS) String() string { return "crash" }

// Each of 200 crashes comes at a seeded operation: while the directory is made,
// recovered, written, rewritten, compacted or backed up. The next run starts from
// what it left. A writer counts up in many keys at once, so they must come back
// all equal, and no lower than what was acknowledged.
func TestCrashesLoseNothingThatWasAcknowledged(t *testing.T) {
	keys := make([]engine.Key, 40)
	for i := range keys {
		keys[i] = numbered(i)
	}
	acknowledged := 0
	defer func() { assert.Greater(t, acknowledged, 200) }()
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng, clock := rand.New(rand.NewPCG(seed, 0)), new(enginetest.Clock)
			disk, owed := vfs.NewCrashableMem(), 0
			for range 10 {
				var told atomic.Int64
				told.Store(int64(owed))
				c := &crashingFS{disk: disk, rng: rand.New(rand.NewPCG(seed, rng.Uint64())), told: &told, crashed: make(chan struct{})}
				c.countdown.Store(1 + rng.Int64N(1<<(4+rng.IntN(5))))
				f := open(t, errorfs.Wrap(disk, c), "/counts", clock)
				found := f.getAll(keys)
				require.Equal(t, slices.Min(found), slices.Max(found), "part of a Run came back")
				require.GreaterOrEqual(t, found[0], owed)

				f.countUntil(c.crashed, keys, found[0], rng, clock, &told)
				f.close()
				disk, owed = c.after, c.toldByCrash
			}
			acknowledged += owed
		})
	}
}

func (f *fixture) countUntil(stop <-chan struct{}, keys []engine.Key, n int, rng *rand.Rand, clock *enginetest.Clock, told *atomic.Int64) {
	var waiters sync.WaitGroup
	defer waiters.Wait()
	for {
		select {
		case <-stop:
			return
		default:
		}
		n++
		f.setAll(keys, n, []int{1, 1, 1, 100, 8000}[rng.IntN(5)]) // the longest takes several rows
		switch clock.Advance(time.Duration(rng.IntN(4)) * time.Second); rng.IntN(20) {
		case 0:
			_, _ = f.Save() // unless one is under way
		case 1, 2, 3, 4:
			waiters.Go(func() { assert.NoError(f.t, f.WaitDurable()) }) // a change set that races the next writes
		default:
			require.NoError(f.t, f.WaitDurable())
			told.Store(int64(n))
		}
	}
}

// A start replaces Pebble's manifest, in a moment that seeded crashes seldom hit.
func TestACrashAtEachStepOfAStartLosesNothing(t *testing.T) {
	disk, clock, keys := vfs.NewCrashableMem(), new(enginetest.Clock), []engine.Key{numbered(0)}
	f := open(t, disk, "/counts", clock)
	f.setAll(keys, 7, 1)
	f.close()

	var mu sync.Mutex
	var crashed []*vfs.MemFS
	rng := rand.New(rand.NewPCG(1, 0))
	open(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 8 && op.Kind.ReadOrWrite() == errorfs.OpIsWrite; i++ {
			crashed = append(crashed, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rng}))
		}
		return nil
	})), "/counts", clock).close()

	require.NotEmpty(t, crashed)
	for _, after := range crashed {
		f := open(t, after, "/counts", clock)
		require.Equal(t, []int{7}, f.getAll(keys))
		f.close()
	}
}
