package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/rules"
)

func TestAnEventIsRecentOnlyWhileItsCountRises(t *testing.T) {
	var h history
	start := time.Now()
	xadd, pfadd := event{unknownCommand, "xadd"}, event{unknownCommand, "pfadd"}
	h.sample(start, map[event]int64{xadd: 1, pfadd: 1, {kind: crossSlot}: 0}, nil)
	assert.Equal(t, []string{"pfadd", "xadd"}, h.since(unknownCommand, start.Add(-time.Second)))
	assert.Empty(t, h.since(crossSlot, start.Add(-time.Second)))

	h.sample(start.Add(time.Hour), map[event]int64{xadd: 2, pfadd: 1}, nil)
	assert.Equal(t, []string{"xadd"}, h.since(unknownCommand, start))
	assert.Empty(t, h.since(unknownCommand, start.Add(time.Hour)))
}

func TestARulesRefusalsAreForgottenAfterFiveMinutes(t *testing.T) {
	load := func() []*rules.Rule {
		parsed, err := rules.Parse([]byte("[rules]\n'a:*' = '1/day'\n'unused:*' = '1/day'\n"))
		require.NoError(t, err)
		return parsed.All()
	}
	inForce, now := load(), time.Now()
	var h history
	refuseAndWait := func(calls int, wait time.Duration) map[string]engine.Outcomes {
		for range calls {
			inForce[0].Count(new(engine.Tx), new(limit.Decision))
		}
		for end := now.Add(wait); now.Before(end); now = now.Add(sampleEvery) {
			h.sample(now, nil, inForce)
		}
		return h.recentOutcomes(inForce)
	}
	assert.Equal(t, map[string]engine.Outcomes{"a:*": {Refused: 100}}, refuseAndWait(100, 4*time.Minute))
	assert.Equal(t, map[string]engine.Outcomes{"a:*": {Refused: 2}}, refuseAndWait(2, 2*time.Minute))
	assert.Equal(t, map[string]engine.Outcomes{"a:*": {}}, refuseAndWait(0, time.Hour))

	inForce = load() // as if the rule had left the file and come back
	assert.Equal(t, map[string]engine.Outcomes{"a:*": {Refused: 1}}, refuseAndWait(1, 0))
}
