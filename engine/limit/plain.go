package limit

import "slices"

// The most common call is a plain one that is allowed, on a key whose only state is
// its count. This file is the fast path for it; see BenchmarkPlainDecision. It calls the
// same algorithms as the general path in decide.go, which handles every other outcome.
// TestAKeyWithOneCountIsDecidedLikeAnyOther holds the two to the same answers.

// plain reports whether charging r changes nothing but its count.
func (r *Request) plain() bool {
	return len(r.ID)|len(r.Unit) == 0 && r.Delay|r.Keep == 0 && r.Cost != 0 && !r.Peek && r.Algorithm != Lease
}

// chargeIfRoom charges a plain request to st, its count, and reports whether it did.
func (st *state) chargeIfRoom(r *Request, now int64, d *Decision) bool {
	if now >= st.end || r.raisesRate(st) {
		return false
	}
	a, most := st.id.algorithm(), r.capacity()
	remaining := most - a.used(st, now) - r.Cost
	if remaining < 0 {
		return false
	}
	a.charge(st, now, r.Cost, r.Max)
	*d = Decision{Allowed: true, Limit: max(most, r.Burst), Remaining: remaining, ResetAtMs: st.end}
	return true
}

// ChargeEncoded is Decode, Decide and Encode in one step, for the most common call.
// b and end are as for Decode, and s is only scratch space. It appends the changed
// set to dst, and returns that and its End. For any other call it returns nil.
func (s *Set) ChargeEncoded(dst, b []byte, end int64, r *Request, now int64, d *Decision) (encoded []byte, newEnd int64) {
	// With room for one more entry, a log stays short.
	if !r.plain() || len(b) == 0 || len(b) > maxShortBytes-2*numberBytes {
		return nil, 0
	}
	id := r.stateID()
	stored, i := readNumber(b, 0)
	// After its ID, a state has how long before its key it ends: zero, if it is alone.
	if stateID(stored) != id|r.Calendar.settings() || b[i] != 0 {
		if stateID(stored) == annexID {
			return s.chargeAfterAnnex(dst, b, end, r, now, d)
		}
		return nil, 0
	}
	s.states = s.states[:0]
	st, a := s.add(id), id.algorithm()
	if st.end = end; a.decode(b, i+1, st) != len(b) || !st.chargeIfRoom(r, now, d) {
		return nil, 0
	}
	return a.encode(append(appendNumber(dst, stored), 0), st), st.end
}

// chargeAfterAnnex is ChargeEncoded for a key whose annex outlasts its count, as an
// assigned plan usually does. The key's end does not move, so the annex is copied as it is.
func (s *Set) chargeAfterAnnex(dst, b []byte, end int64, r *Request, now int64, d *Decision) (encoded []byte, newEnd int64) {
	annexBytes := new(annex).decode(b, 1, end)
	early, i := readNumber(b, annexBytes)
	if early == 0 {
		return nil, 0
	}
	encoded, countEnd := s.ChargeEncoded(append(dst, b[:annexBytes]...), b[i:], end-early, r, now, d)
	if encoded == nil || countEnd > end {
		return nil, 0
	}
	var number [numberBytes]byte
	return slices.Insert(encoded, len(dst)+annexBytes, appendNumber(number[:0], end-countEnd)...), end
}
