//go:build linux

package main

import (
	"errors"
	"fmt"
)

// A ledger checks that a server really counted, in a run shorter than a window.
// Replies on different connections come in any order, so it compares totals.
type ledger struct {
	workload
	calls               []uint32 // by key
	admitted, remaining int64
}

func (w workload) newLedger(keys int) *ledger {
	return &ledger{workload: w, calls: make([]uint32, keys)}
}

// record is a load.Plan's Check.
func (l *ledger) record(key int, reply []int64) error {
	if l.check != nil {
		if !l.check(reply) {
			return errors.New("not the expected reply")
		}
		return nil
	}
	allowed, remaining, err := l.decision(key, reply)
	l.calls[key]++
	l.remaining += remaining
	if allowed {
		l.admitted++
	}
	return err
}

func (l *ledger) decision(key int, reply []int64) (allowed bool, remaining int64, err error) {
	if l.limits == nil {
		return l.read(reply)
	}
	return readDecisionOn(l.limitOf(key), reply)
}

func (l *ledger) limitOf(key int) int64 {
	if l.limits == nil {
		return quota
	}
	return l.limits[key%len(l.limits)]
}

// balance compares the totals with what an exact limiter gives. elapsed is the
// share of the window that has passed.
func (l *ledger) balance(elapsed float64) error {
	var admitted, remaining, extraAdmitted, extraRemaining int64
	cost := max(l.cost, 1)
	for key, calls := range l.calls {
		limit := l.limitOf(key)
		n := min(int64(calls), limit/cost)
		admitted += n
		remaining += n*limit - cost*n*(n+1)/2
		if l.decays {
			freed := int64(float64(n) * elapsed)
			extraAdmitted += freed
			extraRemaining += freed * int64(calls)
		}
	}
	if l.admitted < admitted || l.admitted > admitted+extraAdmitted ||
		l.remaining < remaining || l.remaining > remaining+extraRemaining {
		return fmt.Errorf("%s miscounted: it admitted %d with %d remaining in all, not %d with %d",
			l.name, l.admitted, l.remaining, admitted, remaining)
	}
	return nil
}
