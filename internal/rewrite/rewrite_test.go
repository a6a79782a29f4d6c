package rewrite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/rewrite"
)

// The clock stands still, which is the highest load there can be.
func TestARewriteKeepsUpWithAnyLoad(t *testing.T) {
	const slack, changeSetBytes = 1 << 20, 256 << 10
	e := engine.New(engine.Options{Clock: new(enginetest.Clock)})
	defer e.Close()
	feed := e.Lead()
	for i := range 20_000 {
		_, err := e.Decide(fmt.Sprintf("%0100d", i), limit.Limit{Algorithm: limit.Fixed, Max: 1, Window: time.Hour}, 1)
		require.NoError(t, err)
	}
	feed.Next(false, func([]byte, bool) {})
	keys, schedule := e.NewTx().Stats().Bytes, rewrite.New(e, feed, 0)
	schedule.Slack = slack

	log, rewritten, rewrites := 0, 0, 0
	for range 200 {
		step, bytes := schedule.Prepare(changeSetBytes), changeSetBytes
		feed.Next(step.Ends, func(chunk []byte, _ bool) { bytes += len(chunk) })
		schedule.Wrote(step, bytes)
		if step.Starts {
			rewritten = 0
		}
		log, rewritten = log+bytes, rewritten+bytes
		require.Less(t, log, 5*keys+2*slack)
		if step.Ends {
			log, rewrites = rewritten, rewrites+1
		}
	}
	assert.Greater(t, rewrites, 2)
}
