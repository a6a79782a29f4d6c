package limit

import (
	"encoding/binary"

	"rlserver/engine/internal/packed"
)

// maxShortStates is the most states that a Short set has.
const maxShortStates = MaxPerKey + 1

// numberBytes is the length of the longest number that is not negative.
const numberBytes = binary.MaxVarintLen64 - 1

// MaxEncodedBytes bounds the length of an encoded Set. The largest state is eleven
// numbers and a short log, with two bytes for its length. Tokens add six numbers,
// three for each target, and a small map. An annex adds seven numbers to its lists.
const MaxEncodedBytes = maxShortStates*(11*numberBytes+2+maxShortBytes) +
	(6+3*MaxPerKey+7)*numberBytes + packed.MaxSmallBytes + maxShortAnnexBytes

// Short reports whether s can be encoded. A Set with a long log, many tokens or
// leases cannot: it is kept as it is, so that a charge does not copy them.
func (s *Set) Short() bool {
	for i := range s.states {
		if st := &s.states[i]; st.log.long != nil || st.holds != nil {
			return false
		}
	}
	return len(s.states) <= maxShortStates && s.tokens.short() && (!s.annex.present || s.annex.size() <= maxShortAnnexBytes)
}

// Encode appends a Short set to b. Times are written as distances from end,
// its [Set.End], which the caller stores anyway as the key's expiry, so a counter
// takes about five bytes.
func (s *Set) Encode(b []byte, end int64) []byte {
	if s.annex.present {
		// An assignment may have no end. The distances that follow stay short all the same.
		countsEnd := s.countsEnd()
		b = s.annex.encode(append(b, byte(annexID)), end)
		b, end = appendNumber(b, end-countsEnd), countsEnd
	}
	for i := range s.states {
		st := &s.states[i]
		if st.keepMs == 0 {
			b = appendNumber(b, int64(st.storedID()))
		} else {
			b = st.appendKeptID(b)
		}
		b = appendNumber(b, end-st.end)
		if st.id.isLimit() {
			b = st.id.algorithm().encode(b, st)
		}
	}
	if s.tokens != nil {
		b = s.encodeTokens(appendNumber(b, int64(tokensID)), end)
	}
	return b
}

// Decode replaces s with the set that Encode wrote as b, and whose End was end,
// for use at now. The set refers to b from then on, but never writes to it.
func (s *Set) Decode(b []byte, end, now int64) {
	if s.decodeParts(b, end) > 1 {
		s.mergeCalendars(now)
	}
}

// decodeParts returns how many of the states have a calendar.
func (s *Set) decodeParts(b []byte, end int64) (calendars int) {
	s.Reset()
	var early int64
	i := 0
	if len(b) > 0 && stateID(b[0]) == annexID {
		early, i = readNumber(b, s.annex.decode(b, 1, end))
		end -= early
	}
	for i < len(b) {
		var id int64
		if id, i = readNumber(b, i); stateID(id) == tokensID {
			i = s.decodeTokens(b, i, end)
			continue
		}
		st := s.add(stateID(id &^ idKept))
		if id&idKept != 0 {
			st.keepMs, i = readNumber(b, i)
			st.endSkewMs, i = readNumber(b, i)
		}
		early, i = readNumber(b, i)
		if st.end = end - early; id&idCalendar != 0 {
			st.id, st.calendar = st.id.split()
			calendars++
		}
		if st.id.isLimit() {
			i = st.id.algorithm().decode(b, i, st)
		}
	}
	return calendars
}

// appendKeptID appends the stored ID of a state that has a keepMs, and what it has for that.
func (st *state) appendKeptID(b []byte) []byte {
	return appendInts(b, int64(st.storedID()|idKept), st.keepMs, st.endSkewMs)
}

// encodeTokens appends the tokens, and what each state keeps only to refund them.
func (s *Set) encodeTokens(b []byte, end int64) []byte {
	t := s.tokens
	b = binary.LittleEndian.AppendUint64(b, t.secret)
	b = appendNumber(appendNumber(appendNumber(b, t.serial), end-t.keepUntil), int64(len(t.targets)))
	for i := range t.targets {
		to := &t.targets[i]
		b = appendNumber(appendNumber(appendNumber(b, int64(to.id|to.calendar)), to.rateOrKeep), to.charges)
	}
	for i := range s.states {
		switch st := &s.states[i]; {
		case st.id.numbersPlaces():
			if b = appendNumber(b, st.mark); st.hasLog() {
				b = st.log.encode(appendNumber(b, st.log.newest.at))
			}
		case st.id.isLockout():
			if b = appendNumber(b, st.count); st.count != 0 {
				b = appendInts(b, st.cause.first, st.cause.last-st.cause.first, st.cause.ofFirst)
			}
		}
	}
	entries := t.byDigest.Bytes()
	return append(appendNumber(b, int64(len(entries))), entries...)
}

func (s *Set) decodeTokens(b []byte, i int, end int64) int {
	next := func() (n int64) {
		n, i = readNumber(b, i)
		return n
	}
	t := s.useSpareTokens()
	s.spareTokens = t
	t.secret, i = binary.LittleEndian.Uint64(b[i:]), i+8
	t.serial, t.keepUntil = next(), end-next()
	for range next() {
		id, calendar := stateID(next()).split()
		t.targets = append(t.targets, target{id, calendar, next(), next()})
	}
	for j := range s.states {
		switch st := &s.states[j]; {
		case st.id.numbersPlaces():
			if st.mark = next(); st.hasLog() {
				newest := next()
				i = st.log.decode(b, i, newest)
			}
		case st.id.isLockout():
			if st.count = next(); st.count != 0 {
				first := next()
				st.cause = span{first, first + next(), next()}
			}
		}
	}
	size := int(next())
	t.byDigest.SetBytes(b[i : i+size])
	return i + size
}

func appendNumber(b []byte, n int64) []byte { return binary.AppendUvarint(b, uint64(n)) }

// readNumber reads what appendNumber wrote at b[i:], and returns the offset after
// it. Unlike binary.Uvarint it trusts its input, and so is a third of the work.
func readNumber(b []byte, i int) (n int64, next int) {
	n = int64(b[i])
	for shift := 7; b[i] >= 0x80; shift += 7 {
		i++
		n += (int64(b[i]) - 1) << (shift & 63) // the 1 cancels the last byte's top bit
	}
	return n, i + 1
}

// readBytes is readNumber for a length and that many bytes, which it does not copy.
func readBytes(b []byte, i int) (contents []byte, next int) {
	size, i := readNumber(b, i)
	next = i + int(size)
	return b[i:next:next], next
}
