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
	for start := 0; start < len(parts); {
		end := start + neighbours(parts[start:])
		for j := start + 1; j < len(parts); j++ {
			if j >= end && !parts[j].hasKeyOf(&parts[start]) {
				continue
			}
			for i := start; i < min(j, end); i++ {
				if parts[i].SameCount(&parts[j].Limit) {
					return fmt.Errorf("limits %d and %d are one count, with the same algorithm and window on the key %s",
						i+1, j+1, ascii.Quote(parts[i].Key.name))
				}
			}
		}
		start = end
	}
	return nil
}

// Tally counts a verdict in Stats and Top, as Decide does, for the key and
// algorithm that bound it.
func (tx *Tx) Tally(k Key, a limit.Algorithm, verdict *limit.Decision) { tx.tally(k, a, verdict) }
