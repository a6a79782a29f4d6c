package limit

// Refund gives back up to amount of what counts against a limit, whoever charged it,
// and reports whether it changed s. The newest charges go first. A limit on which
// calls are waiting gets nothing back, since their moments have been given out.
//
// The key's tokens are forgotten. Their charges may be among those given back, and a Set
// relies on every count holding all that its tokens can still take out of it. So a charge
// that another call has reserved at this moment stays, even if that call is then refused.
func (s *Set) Refund(l *Limit, amount, now int64) (changed bool) {
	id := s.idOf(l)
	st := s.find(id, now).state
	if st == nil || amount == 0 || s.hasWaiters(st, now) {
		return false
	}
	s.tokens = new(tokenTable) // an empty table is closed, with all that refers to it
	s.closeTokens()
	if amount >= id.algorithm().used(st, now) {
		st.end, st.keepMs = now, 0
	} else {
		s.refundPart(st, amount, now)
	}
	s.dropEnded(now)
	return true
}

func (s *Set) hasWaiters(st *state, now int64) bool {
	return st.id.kind() == Sliding && st.log.newest.at > now || s.find(st.id.queue(), now).state != nil
}

// refundPart is for an amount that is less than what st has used.
func (s *Set) refundPart(st *state, amount, now int64) {
	switch st.id.kind() {
	case Sliding:
		for amount > 0 {
			newest := st.log.lastToDrop(0)
			part := min(amount, st.log.costAfter(newest-1))
			sliding{}.refund(st, now, newest, part, s.back)
			amount -= part
		}
	case Counter:
		for amount > 0 && now < st.end {
			part := min(amount, st.count)
			counter{}.refund(st, now, st.end-2*st.id.window(), part, s.back)
			amount -= part
		}
	case Bucket:
		bucket{}.move(st, now, -amount, st.drain.rate)
	default:
		st.count -= amount
	}
}
