package budget

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

func poolOf(bytes int64) *Pool { return NewPool(func() int64 { return bytes }) }

func TestASmallClaimIsGrantedInAFullPool(t *testing.T) {
	p := poolOf(mib)
	full, small := p.NewAccount(nil).NewClaim(), p.NewAccount(nil).NewClaim()
	require.True(t, full.TrySet(mib))
	assert.False(t, small.TrySet(SmallBytes+1))
	assert.True(t, small.TrySet(SmallBytes))
	full.Set(0)
	small.Set(0)
	assert.Zero(t, p.Used())
}

func TestClientsThatEachHoldHalfOfWhatTheyNeedAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, need = 4 * mib, 2 * mib
		p := poolOf(limit)
		var peak atomic.Int64
		var clients sync.WaitGroup
		for range 200 {
			clients.Go(func() {
				claim := p.NewAccount(func() { t.Error("a client that made progress was dropped") }).NewClaim()
				defer claim.Set(0)
				for size := 16 << 10; size <= need; size *= 2 {
					assert.NoError(t, claim.Await(size))
					peak.Store(max(peak.Load(), p.Used()))
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
		clients.Wait()
		assert.LessOrEqual(t, peak.Load(), int64(limit+need+200*2*SmallBytes))
		assert.Zero(t, p.Used())
		time.Sleep(reapEvery)
	})
}

func TestAHoarderIsDroppedOnlyWhenMemoryIsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit atomic.Int64
		limit.Store(8 * mib)
		p := NewPool(limit.Load)
		var largeDropped, smallDropped atomic.Bool
		large := p.NewAccount(func() { largeDropped.Store(true) }).NewClaim()
		small := p.NewAccount(func() { smallDropped.Store(true) }).NewClaim()
		require.True(t, large.TrySet(6*mib))
		require.True(t, small.TrySet(mib))
		time.Sleep(time.Minute)
		assert.False(t, largeDropped.Load())

		limit.Store(4 * mib)
		time.Sleep(time.Second)
		assert.True(t, largeDropped.Load())
		assert.False(t, smallDropped.Load(), "dropping the largest is enough")
		assert.ErrorIs(t, large.Await(7*mib), ErrTooLarge)
		large.Set(0)
		assert.ErrorIs(t, large.Await(4*mib), ErrClosed)
		small.Set(0)
		time.Sleep(reapEvery)
	})
}

func TestAStalledOverdraftMakesWayForTheNextClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(2 * mib)
		other := p.NewAccount(nil).NewClaim()
		require.True(t, other.TrySet(mib))
		dropped := make(chan struct{})
		stalled, next := p.NewAccount(func() { close(dropped) }).NewClaim(), p.NewAccount(nil).NewClaim()
		require.NoError(t, stalled.Await(2*mib))
		go func() {
			<-dropped
			stalled.Set(0)
		}()
		start := time.Now()
		require.NoError(t, next.Await(2*mib))
		assert.GreaterOrEqual(t, time.Since(start), patience)
		next.Set(0)
		other.Set(0)
		time.Sleep(reapEvery)
	})
}

// A batch for two shards has two claims, and frees neither until it has both.
func TestAClientWithTwoWaitingClaimsDoesNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(mib)
		p.NewAccount(nil).Add(mib)
		first := p.NewAccount(nil).NewClaim()
		require.NoError(t, first.Await(mib))

		both := p.NewAccount(nil)
		claims := []Claim{both.NewClaim(), p.NewAccount(nil).NewClaim(), both.NewClaim()}
		for i := range claims {
			go func() { assert.NoError(t, claims[i].Await(mib)) }()
			synctest.Wait()
		}
		first.Set(0)
		synctest.Wait()
		assert.EqualValues(t, 2*mib, both.Held())
		claims[0].Set(0)
		claims[2].Set(0)
		synctest.Wait()
		assert.Zero(t, p.Waiting())
	})
}

func TestAClientIsNotDroppedWhileTheServerKeepsItWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := poolOf(mib).NewAccount(func() {})
		account.SetServing(true)
		account.Add(2 * mib)
		time.Sleep(time.Minute)
		assert.False(t, account.Closed())
		account.SetServing(false)
		time.Sleep(time.Second)
		assert.True(t, account.Closed())
	})
}
