package datadir

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheDiskFailsOnlyWhileAWriteIsOverdue(t *testing.T) {
	for took, want := range map[time.Duration]error{
		time.Millisecond:              nil,
		stuckAfter - time.Millisecond: nil,
		stuckAfter + time.Millisecond: errStuck,
	} {
		synctest.Test(t, func(t *testing.T) {
			health := newHealth(slog.New(slog.DiscardHandler))
			done := health.failAfter(stuckAfter, errStuck)
			time.Sleep(took)
			assert.Equal(t, want, health.Err(), "after %v", took)
			done()
			assert.NoError(t, health.Err(), "as a write of %v ends", took)
			time.Sleep(stuckAfter)
			assert.NoError(t, health.Err(), "after a write of %v", took)
		})
	}
}
