package engine

import (
	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// Stats describes the contents of an Engine, and what it has done.
type Stats struct {
	// Databases counts keys. Expired ones count until they are swept.
	Databases [Databases]struct{ Keys, Expiring int }
	// Bytes is the memory that keys and their index take.
	Bytes int
	// Expired is the number of keys that have ever expired.
	Expired int64
	// Decisions are by algorithm, with those that no limit bound at zero. A
	// group counts once, for the limit that bound it.
	Decisions [limit.EndOfAlgorithms]Outcomes
}

// Keys returns the number of keys in all databases.
func (s Stats) Keys() (keys int) {
	for _, db := range &s.Databases {
		keys += db.Keys
	}
	return keys
}

// Outcomes counts decisions, other than peeks. Each is in one field.
type Outcomes struct {
	Admitted, Refused int64
	// WouldRefuse counts the calls that passed only because a limit was a shadow.
	WouldRefuse int64
}

// Add adds other to o.
func (o *Outcomes) Add(other Outcomes) {
	o.Admitted += other.Admitted
	o.Refused += other.Refused
	o.WouldRefuse += other.WouldRefuse
}

// AddStats adds the engine's statistics to stats. Inside Run it needs AllLocks.
// Outside, it locks one stripe at a time.
func (tx *Tx) AddStats(stats *Stats) {
	tx.eachStripe(func(s *stripe) {
		stats.Expired += s.expired
		stats.Bytes += s.size()
		for a, outcomes := range &s.decisions {
			stats.Decisions[a].Add(outcomes)
		}
		for db, t := range s.tables[:Databases] {
			if t != nil {
				stats.Databases[db].Keys += t.Len()
				stats.Databases[db].Expiring += t.Expiring()
			}
		}
	})
}

// Stats returns the engine's statistics, as AddStats finds them.
func (tx *Tx) Stats() (stats Stats) {
	tx.AddStats(&stats)
	return stats
}

// Len counts the keys of the selected database, as Stats does. It needs AllLocks.
func (tx *Tx) Len() (keys int) {
	for i := range uint(store.Stripes) {
		if t := tx.stripe(i).tables[tx.db]; t != nil {
			keys += t.Len()
		}
	}
	return keys
}

func (tx *Tx) eachStripe(visit func(*stripe)) {
	at := tx.engine.Now()
	for i := range uint(store.Stripes) {
		tx.Run(1<<i, at, func() { visit(tx.stripe(i)) })
	}
}

// tally counts a decision. The counters are the stripe's, so they need no lock of their own.
func (tx *Tx) tally(k Key, a limit.Algorithm, d *limit.Decision) {
	s := &tx.engine.stripes[k.hash.Stripe()]
	counter, top := &s.decisions[a].Admitted, (*sketch)(nil)
	switch {
	case !d.Allowed:
		counter, top = &s.decisions[a].Refused, &s.refused
	case d.WouldRefuse:
		counter, top = &s.decisions[a].WouldRefuse, &s.wouldRefuse
	}
	if *counter++; top != nil {
		top.add(k, tx.now)
	}
	if tx.journal.open() { // a script that starts again must not count twice
		tx.uncountOnUndo(counter, top, k.hash)
	}
}

func (tx *Tx) uncountOnUndo(counter *int64, top *sketch, hash store.Hash) {
	tx.journal.objects.Add(func() {
		if *counter--; top != nil {
			top.takeBack(hash)
		}
	})
}

// Full reports whether a new key may find no room. That starts a little short of
// the limit on new keys, since one key can need new pages for its record and its index.
func (m *Memory) Full() bool {
	const pagesBytes = 64 << 10
	return m.used.Load() >= m.newKeyLimit-min(pagesBytes, m.limit/16)
}
