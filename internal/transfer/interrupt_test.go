package transfer_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"rlserver/internal/transfer"
)

func TestAnInterruptedImportNamesTheCause(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	from.Call("SET", "k", "v")
	ctx, interrupt := context.WithCancelCause(t.Context())
	defer interrupt(nil)
	_, err := transfer.Import(ctx, to.redis, bytes.NewReader(from.export()), func(_, _ int64) { interrupt(assert.AnError) })
	assert.ErrorIs(t, err, transfer.ErrUnconfirmed)
	assert.ErrorIs(t, err, assert.AnError)
}
