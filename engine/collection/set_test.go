package collection

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/engine/internal/undo"
)

func sortedMembers(s Set) (all []string) {
	s.Each(func(member []byte) { all = append(all, string(member)) })
	slices.Sort(all)
	return all
}

func setOf(members int, back *undo.Log) Set {
	s := Set{new(Value)}
	s.Load(nil, nil, back)
	for i := range members {
		s.Add(fmt.Append(nil, i))
	}
	return s
}

func TestSetMatchesAMap(t *testing.T) {
	want := map[string]bool{}
	play(t, func(v *Value, rng *rand.Rand, member []byte) {
		if v == nil {
			clear(want)
			return
		}
		s, had := Set{v}, want[string(member)]
		require.Equal(t, had, s.Has(member))
		switch rng.IntN(10) {
		case 0, 1:
			require.Equal(t, had, s.Remove(member))
			delete(want, string(member))
		case 2:
			for _, member := range s.Sample(min(2, s.Len())) {
				require.True(t, s.Remove(member))
				delete(want, string(member))
			}
		default:
			require.Equal(t, !had, s.Add(member))
			want[string(member)] = true
		}
		require.True(t, slices.Equal(slices.Sorted(maps.Keys(want)), sortedMembers(s)))
		require.Len(t, want, s.Len())
	})
}

func TestSetChangesAreSavedAloneAndTakenBack(t *testing.T) {
	var back undo.Log
	rng, s, follower := rand.New(rand.NewPCG(1, 1)), setOf(500, &back), Set{new(Value)}
	follower.Load(nil, NewLargeSet(), nil)
	require.NoError(t, follower.large.Load(s.large.Save(nil, true)))
	for range 100 {
		back.Forget()
		before := sortedMembers(s)
		for range 3 {
			member := fmt.Append(nil, rng.IntN(600))
			_ = s.Add(member) || s.Remove(member)
			clear(member) // as the next command does to a read buffer
		}
		if rng.IntN(2) == 0 {
			back.BackTo(0)
			require.Equal(t, before, sortedMembers(s))
		}
		saved := s.large.Save(nil, false)
		require.Less(t, len(saved), 40)
		require.NoError(t, follower.large.Load(saved))
		require.Equal(t, sortedMembers(s), sortedMembers(follower))
	}
}

func TestSetSamplesReachEveryMember(t *testing.T) {
	for _, members := range []int{5, 200} {
		s, seen := setOf(members, nil), map[string]bool{}
		for range 50 * members {
			seen[string(s.Sample(1)[0])] = true
		}
		require.Len(t, seen, members)
	}
}
