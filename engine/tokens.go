package engine

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"rlserver/engine/internal/store"
	"rlserver/engine/limit"
)

// A key can outlive its tokens by months, so sweeping keys does not free them.
// This file finds the tokens that are forgotten, and near the memory cap those
// that can be spared. Each stripe knows when it may next have any, so one with no
// tokens is never searched.

// A tokenSweep goes round the keys of one stripe for the tokens of one urgency.
// The zero value is due at once.
type tokenSweep struct {
	due     atomic.Int64 // no token is due earlier; it is also read without the lock
	nextDue int64        // what due will be when this round is over

	running bool
	db      int
	cursor  store.Cursor
	found   [][]byte // keys in db that have tokens, and are yet to be swept
}

// tokenSweeps is a stripe's sweep for each urgency.
type tokenSweeps [limit.Urgencies]tokenSweep

func (sweeps *tokenSweeps) note(due limit.DueTimes) {
	for u := range sweeps {
		w := &sweeps[u]
		if w.nextDue = min(w.nextDue, due[u]); due[u] < w.due.Load() {
			w.due.Store(due[u])
		}
	}
}

// noteUnknown makes every sweep due, for keys that arrive with tokens whose due times are unknown.
func (sweeps *tokenSweeps) noteUnknown() { sweeps.note(limit.DueTimes{}) }

// sweepTokens finishes a round of stripe i, if one is due, or goes on until stop
// reports true. It is called with no lock held, and takes the stripe's for a few
// microseconds at a time. It returns how many keys and steps that took.
func (tx *Tx) sweepTokens(i uint, u limit.Urgency, stop func() bool) (work int64) {
	defer tx.Select(tx.db)
	s := &tx.engine.stripes[i]
	w := &s.tokenSweeps[u]
	var pace pacer
	for more := w.due.Load() <= tx.engine.Now().milli(); more && !stop(); pace.yield() {
		tx.Run(1<<i, Instant{}, func() {
			if !w.running {
				w.running, w.nextDue, w.db, w.cursor = true, math.MaxInt64, 0, store.FirstCursor(i)
			}
			switch tx.db = w.db; {
			case s.following: // its leader sweeps, and Lead starts afresh
				w.nextDue, w.found, more = math.MaxInt64, nil, false
			case len(w.found) > 0:
				tx.sweepFoundKey(w, u)
				work++
			case w.cursor.Stripe() == i && w.cursor < store.End:
				work += tx.findKeysWithTokens(w)
			case w.db+1 < Databases:
				w.db, w.cursor = w.db+1, store.FirstCursor(i)
			default:
				more = false
			}
			if !more {
				w.running = false
				w.due.Store(w.nextDue)
			}
		})
	}
	return work
}

// findKeysWithTokens looks at the next few keys, and returns how many.
func (tx *Tx) findKeysWithTokens(w *tokenSweep) (seen int64) {
	count := math.MaxInt
	w.cursor = tx.scanStep(w.cursor, &count, func(t *store.Table, e store.Entry) {
		if seen++; Type(e.Kind()) != RateLimit || e.Deadline() <= tx.now {
			return
		}
		if tx.loadLimits(&slot{table: t, Entry: e}).HasTokens() {
			w.found = append(w.found, slices.Clone(e.Key()))
		}
	})
	return seen
}

// sweepFoundKey sweeps some of the tokens on the last key that was found.
func (tx *Tx) sweepFoundKey(w *tokenSweep, u limit.Urgency) {
	last := len(w.found) - 1
	if s := tx.find(KeyOf(w.found[last])); s.Exists() && Type(s.Kind()) == RateLimit {
		limits := tx.loadLimits(s)
		changed, more, nextDue := limits.SweepTokens(u, tx.now)
		if changed {
			tx.storeLimits(s, limits)
		}
		if more {
			return
		}
		w.nextDue = min(w.nextDue, nextDue)
	}
	w.found = slices.Delete(w.found, last, last+1)
}

// A tokenSweeper is what an engine keeps for sweeping tokens.
type tokenSweeper struct {
	// restUntil is, for each stripe, when the background may next sweep it. A
	// millisecond of rest for each key or step keeps that near 1% of a core.
	restUntil [store.Stripes]int64

	shedding sync.Mutex
	// exhaustedUntil is not zero if shedding has found too little. It is then the
	// time before which it is not worth trying again.
	exhaustedUntil atomic.Int64
}

// sweepAllTokens is the background's round of the keyspace.
func (tx *Tx) sweepAllTokens(ctx context.Context) {
	e := tx.engine
	for i := range uint(store.Stripes) {
		if now := e.Now().milli(); now >= e.tokens.restUntil[i] {
			e.tokens.restUntil[i] = now + tx.sweepTokens(i, limit.Forgotten, func() bool { return ctx.Err() != nil })
		}
	}
	// An engine that shares this one's Memory may need the room.
	tx.shedTokens()
}

// shedTokens forgets the tokens that can be spared, those that matter least
// first, until there is enough room or none are left. It is called with no lock held.
func (tx *Tx) shedTokens() {
	e, m := tx.engine, tx.engine.memory
	if m.roomy() || e.Now().milli() < e.tokens.exhaustedUntil.Load() {
		return
	}
	// While one caller sheds, the others wait only if they could soon be refused.
	if m.used.Load() > (m.roomyAt+m.newKeyLimit)/2 {
		e.tokens.shedding.Lock()
	} else if !e.tokens.shedding.TryLock() {
		return
	}
	defer e.tokens.shedding.Unlock()
	if e.Now().milli() < e.tokens.exhaustedUntil.Load() {
		return
	}

	var work int64
	for u := limit.Settled; u < limit.Urgencies; u++ {
		for i := range uint(2 * store.Stripes) { // the first round of a stripe may start half way
			if work += tx.sweepTokens(i%store.Stripes, u, m.ample); m.ample() {
				return
			}
		}
	}
	const workPerMs = 64 // so that searching in vain takes a small share of the time
	e.tokens.exhaustedUntil.Store(e.Now().milli() + 1 + work/workPerMs)
}

// keepsSettledTokens is false while memory is short and shedding has found too
// little. A token is then forgotten as it is settled, which saves searching for it.
func (e *Engine) keepsSettledTokens() bool {
	if e.tokens.exhaustedUntil.Load() == 0 {
		return true
	}
	if !e.memory.ample() {
		return false
	}
	e.tokens.exhaustedUntil.Store(0)
	return true
}
