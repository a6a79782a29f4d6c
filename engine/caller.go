package engine

import (
	"fmt"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// What is here is for a caller that puts one decision together from several steps,
// perhaps in several engines.

// Holds reports whether the current Run has some locks.
func (tx *Tx) Holds(locks Locks) bool { return locks&^tx.held == 0 }

// CheckType returns the error that a command for values of type t would get on k.
func (tx *Tx) CheckType(k Key, t Type) error {
	_, err := tx.findTyped(k, t)
	return err
}

// CheckDistinct returns an error if two parts are one count.
func CheckDistinct(parts []Part) error {
	for i := range parts {
		for j := i + 1; j < len(parts); j++ {
			if parts[i].Key.Equal(parts[j].Key) && parts[i].SameCount(&parts[j].Limit) {
				return fmt.Errorf("limits %d and %d are one count, with the same algorithm and window on the key %s",
					i+1, j+1, ascii.Quote(parts[i].Key.name))
			}
		}
	}
	return nil
}

// Tally counts a verdict in Stats and Top, as Decide does, for the key and
// algorithm that bound it.
func (tx *Tx) Tally(k Key, a limit.Algorithm, verdict *limit.Decision) { tx.tally(k, a, verdict) }

// ReserveUntallied is Reserve that leaves Stats and Top as they were, since the
// verdict of these parts may not be that of the call.
func (tx *Tx) ReserveUntallied(parts []Part, receipts []limit.Receipt, verdict *limit.Decision) error {
	if err := tx.Reserve(parts, receipts, verdict); err != nil || optionsOf(parts).peek {
		return err
	}
	binding := tx.bind(parts, new(limit.Decision))
	k, s := binding.Key, tx.stripe(binding.Key.hash.Stripe())
	counter, top := &s.decisions[binding.Algorithm].Admitted, (*sketch)(nil)
	switch {
	case !verdict.Allowed:
		counter, top = &s.decisions[binding.Algorithm].Refused, &s.refused
	case verdict.WouldRefuse:
		counter, top = &s.decisions[binding.Algorithm].WouldRefuse, &s.wouldRefuse
	}
	if *counter--; top != nil {
		top.takeBack(k.hash)
	}
	if tx.journal.open() { // undoing Reserve takes its tally back too
		tx.journal.objects.Add(func() {
			if *counter++; top != nil {
				top.add(k, tx.now)
			}
		})
	}
	return nil
}
