package limit

import (
	"bytes"
	"errors"
	"time"

	"rlserver/internal/ascii"
)

// A Period is a unit of the calendar.
type Period uint8

// The periods.
const (
	Day Period = iota + 1
	Week
	Month
	Year
)

var periodNames = [...]string{Day: "day", Week: "week", Month: "month", Year: "year"}

// String returns the word for p.
func (p Period) String() string { return periodNames[p] }

// parsePeriod returns zero for a word that is no period.
func parsePeriod(word []byte) Period {
	for p := Day; p <= Year; p++ {
		if ascii.Is(bytes.TrimSpace(word), p.String()) {
			return p
		}
	}
	return 0
}

// A Calendar gives a Fixed limit windows that start on a local date, at a local time.
type Calendar struct {
	Period Period
	// Day is the day on which a window starts; zero means 1. For a Week it is from
	// 1 (Monday) to 7. For a Month or Year it is from 1 to 31, and in a month that
	// is too short for it, the last day stands in.
	Day uint8
	// Month is the month in which a Year starts, from 1 to 12; zero means 1.
	Month uint8
	// At is the time of day at which a window starts, in minutes after midnight.
	// If a change of the clocks skips that time, the window starts at the change.
	// If the time comes twice, it starts at the first.
	At   uint16
	Zone Zone
}

const (
	lastDay       = 31
	daysInWeek    = 7
	minutesInADay = 24 * 60
)

var errDay = errors.New("want a day of the month from 1 to 31")

func (c Calendar) validate() error {
	switch {
	case c.Period == 0:
		return errors.New("TZ, DAY, MONTH and AT need a window of day, week, month or year")
	case c.Period > Year:
		return errors.New("the calendar has no valid period")
	case c.Day != 0 && c.Period == Day:
		return errors.New("DAY needs a window of week, month or year")
	case c.Day > daysInWeek && c.Period == Week:
		return errors.New("want a day of the week from 1 (Monday) to 7")
	case c.Day > lastDay:
		return errDay
	case c.Month != 0 && c.Period != Year:
		return errors.New("MONTH needs a window of year")
	case c.Month > uint8(time.December):
		return errors.New("want a month from 1 to 12")
	case c.At >= minutesInADay:
		return errors.New("want a time of day from 00:00 to 23:59")
	}
	return c.Zone.validate()
}

// end returns the end of the window that now is in.
func (c Calendar) end(now int64) int64 {
	today := c.dateAt(now)
	for n := 0; ; n++ {
		if end := c.boundary(today, n); end > now {
			return end
		}
	}
}

// start returns the start of the window that now is in.
func (c Calendar) start(now int64) int64 {
	today := c.dateAt(now)
	for n := 1; ; n-- {
		if start := c.boundary(today, n); start <= now {
			return start
		}
	}
}

// dateAt returns the local date at a time, as that date's midnight in UTC.
func (c Calendar) dateAt(now int64) time.Time {
	return clockReading(time.UnixMilli(now).In(c.Zone.location())).Truncate(day)
}

// boundary returns when a window starts, n periods after the day, Monday-based
// week, month or year that a date is in.
func (c Calendar) boundary(date time.Time, n int) int64 {
	startDay := int(max(c.Day, 1))
	switch c.Period {
	case Week:
		weekday := (int(date.Weekday())+daysInWeek-1)%daysInWeek + 1
		date = date.AddDate(0, 0, startDay-weekday+n*daysInWeek)
	case Month:
		date = dayOfMonth(date.Year(), date.Month()+time.Month(n), startDay)
	case Year:
		date = dayOfMonth(date.Year()+n, time.Month(max(c.Month, 1)), startDay)
	default:
		date = date.AddDate(0, 0, n)
	}
	return firstMoment(date.Add(time.Duration(c.At)*time.Minute), c.Zone.location()).UnixMilli()
}

// dayOfMonth returns the last day of a month that is too short.
func dayOfMonth(year int, month time.Month, n int) time.Time {
	length := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return time.Date(year, month, min(n, length), 0, 0, 0, 0, time.UTC)
}

// clockReading returns what local clocks show at t, as a time in UTC.
func clockReading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstMoment returns when local clocks first show a reading or a later one. Around
// a change of the clocks, time.Date may give either side, so this walks through the
// zone's offsets, from a day earlier.
func firstMoment(reading time.Time, location *time.Location) time.Time {
	for t := reading.Add(-day).In(location); ; {
		reached := t.Add(max(0, reading.Sub(clockReading(t))))
		_, change := t.ZoneBounds()
		if !change.After(t) || reached.Before(change) {
			return reached
		}
		t = change
	}
}
