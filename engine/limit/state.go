package limit

import (
	"cmp"
	"time"
)

// A state is what one limit remembers on one key. Leases, lockouts, queues and a ban
// are states too, so a key that has none of them has nothing to store or skip.
type state struct {
	id  stateID
	end int64 // when nothing in it counts any more

	// count is, for Fixed and Counter, the cost admitted in the last window
	// charged; for Bucket, the tokens taken; and for a lockout, how much has to
	// be refunded for it to end, or zero if no refund can end it.
	count    int64
	previous int64   // Counter: the cost admitted in the window before that
	mark     int64   // Fixed, Bucket: the place of the first charge with an ID, or zero
	calendar stateID // Fixed: the calendar's settings when the window opened
	holds    *holds  // leases or a queue; nil in other states, except in upgrade.go
	drain    drain   // Bucket
	log      log     // Sliding, and a Bucket that has a mark
	cause    span    // a lockout with a count: the charges that counted when it began

	keepMs    int64 // Fixed: how long its total is kept, or zero; see closed.go
	endSkewMs int64 // with a keepMs: its end less its end by the wall clock
}

// hasLog reports whether st.log is in use.
func (st *state) hasLog() bool {
	return st.id.kind() == Sliding || st.id.kind() == Bucket && st.mark != 0
}

// A stateID is the part of a Limit that a state belongs to: all but its amounts
// and its calendar's settings. A stored ID has those settings too. It is written as
// a varint, so what is rare is in the high bits. docs/storage.md has the layout.
type stateID uint64

const (
	idAlgorithm   = 0b01111
	idAligned     = 0b10000
	idWindowShift = 5 // milliseconds; for a calendar, its period and settings
	idWindowMask  = 1<<36 - 1
	idShadow      = 1 << 41
	idCalendar    = 1 << 42
	idShutShift   = 43 // for a lockout, the algorithm of the limit that it shuts
	idUnitShift   = 47 // see unit.go
	idUnit        = 0xff << idUnitShift
	idKept        = 1 << 55 // only as written: the state has a keepMs

	idSettings = idWindowMask &^ 3 << idWindowShift

	annexID  = stateID(annexSection)
	tokensID = stateID(tokenSection)
	leasesID = stateID(Lease)
	banID    = stateID(shut)
)

// stateID leaves out the unit, whose number differs from key to key; see Set.idOf.
func (l *Limit) stateID() stateID {
	if l.Algorithm == Lease {
		return leasesID
	}
	id := stateID(l.Window.Milliseconds())<<idWindowShift | stateID(l.Algorithm)
	if l.Aligned {
		id |= idAligned
	}
	if l.Shadow {
		id |= idShadow
	}
	if c := l.Calendar; c.Period != 0 {
		id = id&^idAligned | idCalendar | stateID(c.Period&3)<<idWindowShift
	}
	return id
}

// settings returns the bits that c adds to a stored ID.
func (c Calendar) settings() stateID {
	if c.Period == 0 {
		return 0
	}
	return (stateID(max(c.Day, 1))<<2 | stateID(c.Zone)<<7 | stateID(c.Month)<<19 | stateID(c.At)<<23) << idWindowShift
}

// split takes a stored ID apart.
func (id stateID) split() (count, settings stateID) {
	if id&idCalendar == 0 {
		return id, 0
	}
	return id &^ idSettings, id & idSettings
}

// storedID undoes split.
func (st *state) storedID() stateID { return st.id | st.calendar }

// limit returns the Limit of a stored ID.
func (id stateID) limit() Limit {
	l := Limit{Algorithm: id.kind(), Aligned: id.aligned(), Shadow: id&idShadow != 0}
	if id&idCalendar != 0 {
		l.Calendar = id.calendar()
	} else {
		l.Window = milliseconds(id.window())
	}
	return l
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (id stateID) kind() Algorithm      { return Algorithm(id & idAlgorithm) }
func (id stateID) algorithm() algorithm { return algorithms[id&idAlgorithm].algorithm }
func (id stateID) aligned() bool        { return id&idAligned != 0 }
func (id stateID) window() int64        { return int64(id >> idWindowShift & idWindowMask) }

// isLimit is false for leases, a queue, a lockout and a ban.
func (id stateID) isLimit() bool { return id.kind().isLimit() }

// isLockout is false for a ban.
func (id stateID) isLockout() bool { return id.kind() == shut && id != banID }

// numbersPlaces reports whether the places of a limit's charges are serial numbers, not times.
func (id stateID) numbersPlaces() bool { return id.kind() == Fixed || id.kind() == Bucket }

// calendar is for a stored ID.
func (id stateID) calendar() Calendar {
	w := id.window()
	c := Calendar{Period: cmp.Or(Period(w&3), Year), Zone: Zone(w >> 7 & 0xfff), Month: uint8(w >> 19 & 15), At: uint16(w >> 23)}
	if startDay := uint8(w >> 2 & 31); c.Period == Month || startDay > 1 {
		c.Day = startDay
	}
	return c
}

// lockout returns the ID of the state that keeps this limit shut.
func (id stateID) lockout() stateID {
	return id&^idAlgorithm | stateID(shut) | stateID(id.kind())<<idShutShift
}

// shuts undoes lockout.
func (id stateID) shuts() stateID {
	return id&^(idAlgorithm<<idShutShift|idAlgorithm) | id>>idShutShift&idAlgorithm
}

// queue returns the ID of the state that has this bucket's waiting calls.
func (id stateID) queue() stateID { return id&^idAlgorithm | stateID(waiting) }
