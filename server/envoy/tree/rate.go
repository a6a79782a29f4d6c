package tree

import (
	"time"

	"rlserver/engine/limit"
)

// A Unit is a unit of time, with the number that Envoy's protocol gives it.
type Unit uint32

// The units.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Month
	Year
	Week
)

const day = 24 * time.Hour

var units = [...]struct {
	name    string
	longest time.Duration
	period  limit.Period // zero for a unit that divides the time since the epoch
}{
	Second: {"second", time.Second, 0},
	Minute: {"minute", time.Minute, 0},
	Hour:   {"hour", time.Hour, 0},
	Day:    {"day", day, 0},
	Week:   {"week", 7 * day, limit.Week},
	Month:  {"month", 31 * day, limit.Month},
	Year:   {"year", 366 * day, limit.Year},
}

// Valid reports whether u is one of the units. Only then may its other methods be used.
func (u Unit) Valid() bool { return Second <= u && u <= Week }

// String returns the unit's name in a file.
func (u Unit) String() string { return units[u].name }

// A Rate is so many requests in so many units.
type Rate struct {
	Requests uint32
	Unit     Unit
	// Multiplier is at least 1.
	Multiplier uint32
}

// mostUnits returns the largest multiplier of a unit whose window the engine can count.
func (u Unit) mostUnits() uint32 { return uint32(limit.MaxWindow / units[u].longest) }

// Capped returns r with a window no longer than the engine can count.
func (r Rate) Capped() Rate {
	r.Multiplier = min(r.Multiplier, r.Unit.mostUnits())
	return r
}

func (r Rate) longest() time.Duration { return units[r.Unit].longest * time.Duration(r.Multiplier) }

// Dated reports whether each fixed window of r needs a key of its own. The engine's
// calendars have windows of one week or month, but not of several.
func (r Rate) Dated() bool { return r.Multiplier > 1 && units[r.Unit].period != 0 }

// Fixed returns the limit that counts a capped r in the windows that Window gives.
func (r Rate) Fixed() limit.Limit {
	l := limit.Limit{Algorithm: limit.Fixed, Max: int64(r.Requests)}
	switch period := units[r.Unit].period; {
	case period == 0:
		l.Window, l.Aligned = r.longest(), true
	case r.Dated(): // it outlasts the use of its key
		l.Window = r.longest()
	default:
		l.Calendar.Period = period
	}
	return l
}

// Window returns the fixed window of a capped r that a time is in, all in Unix
// milliseconds. Weeks start on Monday, and three months are a quarter, in UTC.
func (r Rate) Window(nowMs int64) (startMs, endMs int64) {
	if r.Unit == Month || r.Unit == Year {
		months := int(r.Multiplier)
		if r.Unit == Year {
			months *= 12
		}
		year, month, _ := time.UnixMilli(nowMs).UTC().Date()
		sinceYearZero := year*12 + int(month-time.January)
		start := time.Date(0, time.January+time.Month(sinceYearZero-sinceYearZero%months), 1, 0, 0, 0, 0, time.UTC)
		return start.UnixMilli(), start.AddDate(0, months, 0).UnixMilli()
	}
	length, sinceOrigin := r.longest().Milliseconds(), nowMs
	if r.Unit == Week {
		sinceOrigin += 3 * day.Milliseconds() // the epoch is a Thursday
	}
	startMs = nowMs - sinceOrigin%length
	return startMs, startMs + length
}
