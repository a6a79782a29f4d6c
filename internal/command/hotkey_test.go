package command

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecisionsThatShareALockAreAnsweredAsOneByOne(t *testing.T) {
	lines := []string{
		"RL.FIXED k 2 1m", "RL.FIXED k 2 1m ID a", "RL.FIXED k two 1m", "RL.FIXED k 2 1m ID a", "RL.FIXED k 2 1m",
		"RL.FIXED k", "RL.SLIDING k 1 1m", "DEL k", "RL.FIXED k 2 1m", "RL.BUCKET k 2 1m", "NOSUCH k",
		"MULTI", "RL.FIXED k 2 1m", "RL.FIXED k 2 1m", "EXEC",
	}
	c := newFixture(t).connect()
	for _, line := range lines {
		c.session.Add(bytes.Fields([]byte(line)))
	}
	require.NoError(t, c.session.Run(c.session.service.config.Clock.Now()))
	together := c.do()
	assert.Len(t, together, len(lines))
	assert.Equal(t, newFixture(t).connect().do(lines...), together)
}
