// Package limitheader writes the HTTP headers that tell a caller of its limit.
package limitheader

import (
	"math"
	"net/http"
	"time"
)

// The names are in net/http's canonical form, so they can index a Header directly.
const (
	Limit      = "X-Ratelimit-Limit"
	Remaining  = "X-Ratelimit-Remaining"
	Reset      = "X-Ratelimit-Reset"
	RetryAfter = "Retry-After"
)

// A Writer sets the X-RateLimit headers. The zero value is ready, and safe for
// concurrent use.
type Writer struct{ limits, resets numerals }

// Set reports a limit, what remains of it, and when all of it is free again. If
// spare is not nil it is used to store a value, which saves an allocation.
func (w *Writer) Set(h http.Header, spare *[1]string, limit, remaining int64, resetAt time.Time) {
	if spare == nil {
		spare = new([1]string)
	}
	spare[0] = formatCount(remaining)
	h[Limit], h[Remaining], h[Reset] = w.limits.values(limit), spare[:], w.resets.values(UnixUp(resetAt))
}

// SetRetryAfter tells a caller who was refused how long to wait.
func SetRetryAfter(h http.Header, wait time.Duration) {
	h[RetryAfter] = []string{formatCount(SecondsUp(wait))}
}

// Wait turns milliseconds into a Duration. A vast bucket that refills slowly can name
// a wait too long for one, which becomes the longest that fits: about 292 years.
func Wait(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// SecondsUp rounds up, as a caller who comes back early is refused again.
func SecondsUp(d time.Duration) int64 {
	seconds := int64(d / time.Second)
	if d%time.Second > 0 {
		seconds++
	}
	return seconds
}

// UnixUp returns t in Unix seconds, rounded up.
func UnixUp(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
