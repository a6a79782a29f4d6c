package limiter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/keyspace"
)

func hourly(name string, most, cost int64) MixedPart {
	return MixedPart{Key: key(name), Limit: limit.Limit{Algorithm: limit.Fixed, Max: most, Window: time.Hour}, Cost: cost}
}

func (s *sharded) mix(parts ...MixedPart) *Mixed {
	s.t.Helper()
	m := &Mixed{Parts: parts}
	require.NoError(s.t, s.Do(m))
	return m
}

// mixedModel is Mixed on counts that never end.
type mixedModel struct {
	used      map[string]int64
	announced map[string]bool
}

func (m *mixedModel) decide(parts []MixedPart) (admitted bool, fits []bool) {
	pending := map[string]int64{}
	var refused, alternatives, passed bool
	report := true
	for _, p := range parts {
		name := string(p.Key.Name())
		fit := p.Charging == Refund || m.used[name]+pending[name]+p.Cost <= p.Limit.Max
		switch {
		case p.Charging == Refund:
			m.used[name] = max(0, m.used[name]-p.Cost)
		case p.Charging == Always:
			m.used[name] += p.Cost
		case p.Cost > 0:
			report = report && p.Charging == IfAdmittedOrAnnounced && m.announced[name]
			if fit {
				pending[name] += p.Cost
			}
		}
		fits = append(fits, fit)
		refused = refused || p.Role == Required && !fit && !p.Shadow
		alternatives, passed = alternatives || p.Role == Alternative, passed || p.Role == Alternative && (fit || p.Shadow)
	}
	admitted = !refused && (passed || !alternatives)
	for i, p := range parts {
		name := string(p.Key.Name())
		if p.conditional() && (report || admitted && fits[i]) {
			m.used[name] += p.Cost
		}
		m.announced[name] = m.announced[name] || admitted && p.Cost == 0 && p.Charging == IfAdmittedOrAnnounced
	}
	return admitted, fits
}

func TestMixedCallsMatchAModelOnOneShardAndOnThree(t *testing.T) {
	for _, shards := range []int{1, 3} {
		s, random := newSharded(t, shards, threeKeys), rand.New(rand.NewPCG(1, 2))
		model := mixedModel{map[string]int64{}, map[string]bool{}}
		var want engine.Outcomes
		for call := range 4000 {
			var parts []MixedPart
			for range 1 + random.IntN(4) {
				n := call/25*4 + random.IntN(4)
				p := hourly(fmt.Sprint("k", n), 6+random.Int64N(2), random.Int64N(4))
				p.Limit.Algorithm, p.Role, p.Shadow = limit.Sliding+limit.Algorithm(n%4), Role(random.IntN(3)/2), random.IntN(8) == 0
				p.Charging = []Charging{IfAdmitted, IfAdmittedOrAnnounced, IfAdmittedOrAnnounced, IfAdmittedOrAnnounced, Always, Refund}[random.IntN(6)]
				parts = append(parts, p)
			}
			admitted, fits := model.decide(parts)
			got := s.mix(parts...)
			require.Equal(t, admitted, got.Allowed, "call %d on %d shards", call, shards)
			for i, p := range got.Parts {
				require.Equal(t, fits[i], p.Decision.Allowed, "call %d on %d shards, part %d", call, shards, i)
				tx := s.sites[shardOf(p.Key.Name(), shards)].Tx
				tx.Run(p.Key.Lock(), engine.Instant{}, func() {
					used, err := tx.Used(p.Key, &p.Limit)
					require.NoError(t, err)
					require.Equal(t, model.used[string(p.Key.Name())], used, "call %d on %d shards, part %d", call, shards, i)
				})
			}
			switch {
			case !admitted:
				want.Refused++
			case slices.ContainsFunc(got.Parts, func(p MixedPart) bool { return p.Shadow && !p.Decision.Allowed }):
				want.WouldRefuse++
			default:
				want.Admitted++
			}
		}
		assert.Equal(t, want, s.outcomes(), "each call is tallied once")
	}
}

func TestAMixedCallOnSeveralShardsTakesOneRoundIfItIsAdmitted(t *testing.T) {
	s := newSharded(t, 3, threeKeys)
	assert.True(t, s.mix(hourly("a", 5, 1), hourly("b", 1, 1), hourly("c", 5, 0)).Allowed)
	assert.Equal(t, 1, s.rounds)
	assert.False(t, s.mix(hourly("a", 5, 1), hourly("b", 1, 1)).Allowed)

	s.after[s.rounds+1] = func() {
		assert.Equal(t, int64(4), s.mix(hourly("a", 5, 0)).Parts[0].Decision.Remaining, "once a key has refused, nothing is reserved beside it")
	}
	assert.Equal(t, int64(4), s.mix(hourly("a", 5, 1), hourly("b", 1, 1)).Parts[0].Decision.Remaining)
}

func TestAMixedRefusalStandsThoughAShardIsDown(t *testing.T) {
	s := newSharded(t, 3, threeKeys)
	s.fail[1] = errDown
	assert.ErrorIs(t, s.Do(&Mixed{Parts: []MixedPart{hourly("a", 5, 1), hourly("c", 5, 1)}}), keyspace.ErrUnavailable)
	assert.Equal(t, int64(5), s.mix(hourly("a", 5, 0)).Parts[0].Decision.Remaining)

	refused := s.mix(hourly("b", 0, 1), hourly("c", 5, 1))
	assert.False(t, refused.Allowed)
	assert.Zero(t, refused.Parts[1].NowMs)
}

func TestAReportIsChargedOnTheShardsThatAreUp(t *testing.T) {
	for announced, remaining := range map[bool]int64{true: 2, false: 5} {
		s := newSharded(t, 3, threeKeys)
		both := func(cost int64) []MixedPart {
			parts := []MixedPart{hourly("a", 5, cost), hourly("c", 5, cost)}
			parts[0].Charging, parts[1].Charging = IfAdmittedOrAnnounced, IfAdmittedOrAnnounced
			return parts
		}
		if announced {
			s.mix(both(0)...)
		}
		s.fail[1] = errDown
		assert.ErrorIs(t, s.Do(&Mixed{Parts: both(3)}), keyspace.ErrUnavailable)
		assert.Equal(t, remaining, s.mix(hourly("a", 5, 0)).Parts[0].Decision.Remaining, "announced: %v", announced)
	}
}

func TestAnAnnouncementEnds(t *testing.T) {
	for wait, charged := range map[time.Duration]bool{announcedFor: true, 2 * announcedFor: false} {
		s := newSharded(t, 1, threeKeys)
		ask, cost := hourly("a", 5, 0), hourly("a", 5, 9)
		ask.Charging, cost.Charging = IfAdmittedOrAnnounced, IfAdmittedOrAnnounced
		s.clock.Advance(announcedFor - time.Millisecond)
		s.mix(ask)
		s.clock.Advance(wait)
		s.mix(cost)
		assert.Equal(t, charged, !s.mix(ask).Allowed, "after %v", wait)
	}
}
