package client

import (
	"cmp"
	"hash/maphash"
	"time"

	"rlserver/engine/limit"
)

// A charge is what an operation asks of one count, in the form that the history
// takes for limits, rules and leases alike.
type charge struct {
	key cacheKey
	// prefix is set for a rule, whose limit is not known.
	prefix string
	// limit is empty for a rule. For a lease it has only Max, and the ttl as its Window.
	limit limit.Limit
	cost  int64
	token string // or the holder of a lease
	// delayMs is the longest that the caller will wait for its turn.
	delayMs int64

	peek, force bool
	// deferred is set if the call leaves the count's unit out. It spends nothing yet.
	deferred bool
	// unknown is set if the client's own rules do not have the count.
	unknown bool
}

// needs returns how much must be left for the charge to pass.
func (c *charge) needs() int64 {
	if c.deferred {
		return 1
	}
	return c.cost
}

// The upper half of a cacheKey's kind is a hash of the count's unit, or zero if it
// has none. The lower half is one of these, or a hash of the limit.
const (
	kindRule = iota + 1
	kindLease
	kindBan
)

var hashSeed = maphash.MakeSeed()

func hashName(prefix, key string) uint64 {
	return maphash.Comparable(hashSeed, [2]string{prefix, key})
}

// kindOfLimit returns a kind that is equal for limits that share a count.
func kindOfLimit(l limit.Limit) uint64 {
	const notReserved = 1 << 31
	l.Max, l.Burst, l.Lockout, l.Keep, l.Calendar = 0, 0, 0, 0, limit.Calendar{Period: l.Calendar.Period}
	return unitBits(l.Unit) | maphash.Comparable(hashSeed, l)>>32 | notReserved
}

func unitBits(unit string) uint64 {
	if unit == "" {
		return 0
	}
	return (maphash.String(hashSeed, unit) | 1) << 32
}

func unitOfKind(kind uint64) uint64 { return kind >> 32 << 32 }

// capacity returns the most that can be spent at once, or 0 for a rule.
func (c *charge) capacity() int64 { return cmp.Or(c.limit.Burst, c.limit.Max) }

// spanMs returns the longest that a charge can count, or 0 if that is not known.
func (c *charge) spanMs() int64 {
	window := c.limit.Window.Milliseconds()
	switch c.limit.Algorithm {
	case limit.Bucket:
		return c.refillMs(c.capacity()) + 1
	case limit.Counter:
		return 2 * window
	default:
		return window
	}
}

func (c *charge) spanOr(unknownMs int64) int64 { return cmp.Or(c.spanMs(), unknownMs) }

// refillMs returns the time in which a bucket gains n tokens, rounded down.
func (c *charge) refillMs(n int64) int64 {
	return scale(n, c.limit.Window.Milliseconds(), max(c.limit.Max, 1))
}

// An instant is one reading of the clock.
type instant struct {
	ms     int64 // since the history began, which no step of the wall clock changes
	unixMs int64
}

func instantAt(now, start time.Time) instant {
	return instant{ms: now.Sub(start).Milliseconds(), unixMs: now.UnixMilli()}
}
