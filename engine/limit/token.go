package limit

import (
	"encoding/binary"
	"fmt"
	"time"
)

// MaxNameBytes is the length of the longest token or holder.
const MaxNameBytes = 512

var errName = fmt.Errorf("want 1 to %d bytes", MaxNameBytes)

func checkName(name string) error {
	if name == "" || len(name) > MaxNameBytes {
		return errName
	}
	return nil
}

// TokenGrace is how long a token can be settled after its call, even if its
// charge has stopped counting, and how long it is remembered once it is settled.
const TokenGrace = 15 * time.Minute

const graceMs = int64(TokenGrace / time.Millisecond)

// A token is what a key remembers of the calls that had one ID.
//
// It holds no part of any count. Its charges are in their limits like all
// others, and it only says where. So forgetting a token changes no count.
type token struct {
	keepUntil int64 // it is remembered until then at least
	actAt     int64 // the moment that its call was told to wait for, or zero
	noTTL     bool  // the default lifetimes apply
	settled   bool
	charges   []charge // oldest first
}

// A charge is a cost that a token has put on one limit: its reservation, or
// what a settlement added to that.
type charge struct {
	target int   // the limit, as an index in tokenTable.targets
	place  int64 // where in the limit it is; see algorithm.chargeAt
	cost   int64
	// misfit is set if the call was forced and did not fit. All of a token's
	// charges on one limit agree in it.
	misfit bool
}

// nowhere is the place of a charge that can no longer be given back. With no cost,
// it stands for a call whose cost is zero or deferred.
const nowhere = 0

// usualCharges is how many charges a token can have with no allocation.
const usualCharges = 8

// outlivesKeep reports whether t is also remembered for as long as it counts.
func (t *token) outlivesKeep() bool { return t.noTTL && !t.settled }

// An encoded token is keepUntil with three flags, any actAt, and then its charges. A charge is
// its target with three flags, its place, and its cost unless that is the same as
// the last one's. A place that is a time is written as a distance from the last
// such. So one more limit charged by the same call takes about two bytes.
const (
	headBits                          = 3
	flagNoTTL, flagSettled, flagWaits = 1, 2, 4

	flagBits               = 2
	flagTime, flagSameCost = 1, 2
	flagMisfit             = maxTargets << flagBits // it is rare, so it is above the target
)

func flag(set bool, value int64) int64 {
	if set {
		return value
	}
	return 0
}

func (t *token) encode(b []byte, targets []target) []byte {
	b = appendNumber(b, t.keepUntil<<headBits|flag(t.noTTL, flagNoTTL)|flag(t.settled, flagSettled)|flag(t.actAt != 0, flagWaits))
	if t.actAt != 0 {
		b = appendNumber(b, t.keepUntil-t.actAt)
	}
	lastTime, lastCost := t.keepUntil-graceMs, int64(1)
	for _, c := range t.charges {
		isTime := !targets[c.target].id.numbersPlaces() && c.place != nowhere
		b = appendNumber(b, int64(c.target)<<flagBits|flag(isTime, flagTime)|flag(c.cost == lastCost, flagSameCost)|flag(c.misfit, flagMisfit))
		if isTime {
			b, lastTime = binary.AppendVarint(b, c.place-lastTime), c.place
		} else {
			b = appendNumber(b, c.place)
		}
		if c.cost != lastCost {
			b, lastCost = appendNumber(b, c.cost), c.cost
		}
	}
	return b
}

// decodeToken reads what encode wrote, and appends its charges to buf.
func decodeToken(b []byte, buf []charge) token {
	head, i := readNumber(b, 0)
	keepUntil := head >> headBits
	var actAt int64
	if head&flagWaits != 0 {
		actAt, i = readNumber(b, i)
		actAt = keepUntil - actAt
	}
	lastTime, lastCost := keepUntil-graceMs, int64(1)
	for i < len(b) {
		var target, place int64
		target, i = readNumber(b, i)
		if place, i = readNumber(b, i); target&flagTime != 0 {
			lastTime += place>>1 ^ -(place & 1)
			place = lastTime
		}
		if target&flagSameCost == 0 {
			lastCost, i = readNumber(b, i)
		}
		buf = append(buf, charge{int(target &^ flagMisfit >> flagBits), place, lastCost, target&flagMisfit != 0})
	}
	return token{keepUntil, actAt, head&flagNoTTL != 0, head&flagSettled != 0, buf}
}
