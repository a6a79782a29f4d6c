package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"rlserver/engine/internal/store"
)

// TopMinutes is how far back Top looks: this minute, and the whole ones before it.
const TopMinutes = 5

// A KeyCount is a key, and how often it was refused.
type KeyCount struct {
	Key   string
	Count int64
}

// Top returns up to n of the keys that were refused most, or with shadow, that
// shadow limits would have refused most. A count is never too high, and is exact
// unless thousands of keys are being refused. It locks as AddStats does.
func (tx *Tx) Top(n int, shadow bool) []KeyCount {
	var top []KeyCount
	tx.eachStripe(func(s *stripe) {
		if shadow {
			top = s.wouldRefuse.appendTo(top, tx.now)
		} else {
			top = s.refused.appendTo(top, tx.now)
		}
	})
	return MostRefused(top, n)
}

// MostRefused sorts counts, and returns the n highest.
func MostRefused(counts []KeyCount, n int) []KeyCount {
	slices.SortFunc(counts, func(a, b KeyCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key))
	})
	return counts[:min(n, len(counts))]
}

const (
	sketchRows = 16
	sketchWays = 4
)

// A sketch finds a stripe's most frequent keys, in the way of Misra and Gries. A key
// has a place in one row, or takes a vote from each key that has. So a flood of
// keys that are each refused once cannot push out one that is refused all the time.
type sketch struct {
	minute int64
	rows   *[sketchRows]sketchRow // nil until there is a key
}

type sketchRow struct {
	hashes [sketchWays]store.Hash
	votes  [sketchWays]int64
	places [sketchWays]struct {
		name   []byte
		counts [TopMinutes]int64 // the first is for this minute
	}
}

func (s *sketch) row(hash store.Hash) *sketchRow { return &s.rows[hash>>8%sketchRows] }

func (s *sketch) add(k Key, now int64) {
	if s.rows == nil {
		s.rows = new([sketchRows]sketchRow)
	}
	s.age(now)
	row := s.row(k.hash)
	if i := slices.Index(row.hashes[:], k.hash); i >= 0 {
		row.votes[i]++
		row.places[i].counts[0]++
		return
	}
	free := slices.Index(row.votes[:], 0)
	if free < 0 {
		for i := range row.votes {
			row.votes[i]--
		}
		return
	}
	place := &row.places[free]
	row.hashes[free], row.votes[free] = k.hash, 1
	place.name, place.counts = append(place.name[:0], k.name...), [TopMinutes]int64{1}
}

// takeBack undoes an add of the same minute. Votes that it took from other keys stay taken.
func (s *sketch) takeBack(hash store.Hash) {
	row := s.row(hash)
	if i := slices.Index(row.hashes[:], hash); i >= 0 && row.places[i].counts[0] > 0 {
		row.votes[i] = max(0, row.votes[i]-1)
		row.places[i].counts[0]--
	}
}

// age forgets the minutes that are too old. A follower's time may be set back.
func (s *sketch) age(now int64) {
	if minute := now / time.Minute.Milliseconds(); minute != s.minute {
		s.shift(int(min(max(0, minute-s.minute), TopMinutes)))
		s.minute = minute
	}
}

func (s *sketch) shift(minutes int) {
	for r := range s.rows {
		row := &s.rows[r]
		for i := range row.places {
			counts := &row.places[i].counts
			copy(counts[minutes:], counts[:])
			clear(counts[:minutes])
			row.votes[i] = min(row.votes[i], sum(counts[:]))
		}
	}
}

func (s *sketch) appendTo(top []KeyCount, now int64) []KeyCount {
	if s.rows == nil {
		return top
	}
	s.age(now)
	for r := range s.rows {
		for i := range sketchWays {
			place := &s.rows[r].places[i]
			if count := sum(place.counts[:]); count > 0 {
				top = append(top, KeyCount{string(place.name), count})
			}
		}
	}
	return top
}

func sum(ns []int64) (total int64) {
	for _, n := range ns {
		total += n
	}
	return total
}
