package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
)

func TestScanSeesEachLastingKeyOnceWhileOthersComeAndGo(t *testing.T) {
	f := newFixture(t)
	const lasting = 20_000
	for i := range lasting {
		f.charge(fmt.Sprint("lasting:", i), per(kinds["fixed"], 1, time.Hour))
	}

	seen, tx := make(map[string]int), f.NewTx()
	for cursor, step := uint64(0), 0; step == 0 || cursor != 0; step++ {
		switch step {
		case 10: // enough to split every stripe's index
			for i := range 200_000 {
				f.charge(fmt.Sprint("passing:", i), per(kinds["fixed"], 1, time.Second))
			}
		case 500:
			f.clock.Advance(time.Second)
			f.waitForKeys(lasting)
		}
		cursor = tx.Scan(cursor, 50, func(key []byte, _ engine.Type) bool {
			seen[string(key)]++
			return true
		})
		require.Less(t, cursor, uint64(1)<<53)
	}
	for i := range lasting {
		require.Equal(t, 1, seen[fmt.Sprint("lasting:", i)])
	}
	assert.Greater(t, len(seen), lasting)
}

func TestACursorBelongsToOneEngine(t *testing.T) {
	f := newFixture(t)
	for i := range 100 {
		f.charge(fmt.Sprint(i), per(kinds["fixed"], 1, time.Hour))
	}
	cursor := f.NewTx().Scan(0, 10, func([]byte, engine.Type) bool { return true })
	require.NotZero(t, cursor)
	assert.True(t, f.OwnsCursor(cursor))
	assert.False(t, newFixture(t).OwnsCursor(cursor))
	assert.True(t, newFixture(t).OwnsCursor(0))
}
