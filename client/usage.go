package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

// Usage is all that is stored for a key. A time that is zero means no end, or none.
type Usage struct {
	// Counts has each limit that counts something, or has kept totals.
	Counts []Count
	// Leased is the sum of the key's leases. Leases lists the first hundred to end.
	Leased int64
	Leases []Lease

	Banned      bool
	BannedUntil time.Time
	// Plan is the one that [Limiter.Assign] gave the key, or empty.
	Plan      string
	PlanUntil time.Time
	Overrides []Override
}

// A Count is how much a key has used of one limit. The limit's amount is not stored:
// it is in a Peek's [Decision], or for each limit of a rule in [Verdict.Limits].
type Count struct {
	// Algorithm, Window, Unit and Shadow are as in [LimitDecision].
	Algorithm, Window, Unit string
	Shadow                  bool

	Used        int64
	ResetAt     time.Time
	LockedUntil time.Time
	// Closed are the totals that [Limit.Keep] has kept, oldest first.
	Closed []Total
}

// A Total is what was used in a fixed window that has ended.
type Total struct {
	Start, End time.Time
	Used       int64
}

// A Lease is one holder's share of a key.
type Lease struct {
	Holder string
	Cost   int64
	Until  time.Time
}

// An Override is a limit that [Limiter.Override] gave a key.
type Override struct {
	Limit Limit
	Until time.Time
}

// Usage returns what is stored for key under this prefix, by any limiter. It charges
// nothing. In an outage the error wraps [ErrUnavailable]: no fallback knows the true counts.
func (l *Limiter) Usage(ctx context.Context, key string) (Usage, error) {
	c, name := l.client, nameOf(l.prefix, key)
	if err := c.ready(ctx); err != nil {
		return Usage{}, err
	}
	if c.server == nil {
		r := limiter.Inspect{Key: keyOf(name)}
		if err := c.local.use(func(s *store) error { return s.limiter.Do(&r) }); err != nil {
			return Usage{}, err
		}
		return newUsage(&r.Report), nil
	}
	reply, err := c.server.do(ctx, []any{"RL.INFO", name})
	if err != nil {
		return Usage{}, err
	}
	return readUsage(reply)
}

// timeAt returns the zero time for 0 and limit.Never.
func timeAt(unixMs int64) time.Time {
	if unixMs <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMs)
}

func newUsage(r *limit.Report) Usage {
	u := Usage{
		Leased: r.Leased, Banned: r.BannedUntilMs != 0, BannedUntil: timeAt(r.BannedUntilMs),
		Plan: string(r.Plan), PlanUntil: timeAt(r.PlanUntilMs),
	}
	var limits []limit.Limit // of u.Counts
	countOf := func(l limit.Limit) *Count {
		i := slices.IndexFunc(limits, func(other limit.Limit) bool { return other.SameCount(&l) })
		if i < 0 {
			i, limits = len(limits), append(limits, l)
			u.Counts = append(u.Counts, Count{Algorithm: l.Algorithm.String(), Window: l.WindowWord(), Unit: l.Unit, Shadow: l.Shadow})
		}
		return &u.Counts[i]
	}
	for _, open := range r.Limits {
		c := countOf(open.Limit)
		c.Used, c.ResetAt, c.LockedUntil = open.Used, timeAt(open.ResetAtMs), timeAt(open.LockedUntilMs)
	}
	for _, total := range r.Closed {
		c, end := countOf(total.Limit), timeAt(total.EndMs)
		c.Closed = append(c.Closed, Total{timeAt(total.StartMs), end, total.Used})
		if c.ResetAt.Before(end) { // with no open window, it has been free since the last one ended
			c.ResetAt = end
		}
	}
	for _, lease := range r.Leases {
		u.Leases = append(u.Leases, Lease{lease.Holder, lease.Cost, timeAt(lease.EndsAtMs)})
	}
	for _, o := range r.Overrides {
		text := Unlimited
		if !o.Unlimited() {
			text = Limit(strings.Join(o.Limit.Words(), " "))
		}
		u.Overrides = append(u.Overrides, Override{text, timeAt(o.UntilMs)})
	}
	return u
}

// readUsage reads the reply to RL.INFO.
func readUsage(reply any) (u Usage, err error) {
	items, ok := reply.([]any)
	if !ok {
		return u, fmt.Errorf("rlserver: the reply %.100q does not describe a key", fmt.Sprint(reply))
	}
	for _, item := range items {
		f := fieldsOf(item)
		switch algorithm, end := f.text("algorithm"), f.time("reset_at_ms"); algorithm {
		case algorithmBan:
			u.Banned, u.BannedUntil = true, end
		case "plan":
			u.Plan, u.PlanUntil = f.text("plan"), end
		case "override":
			u.Overrides = append(u.Overrides, Override{Limit(f.text("override")), end})
		case limit.Lease.String():
			u.Leased = f.number("used")
			for _, lease := range f.list("holders") {
				u.Leases = append(u.Leases, Lease{lease.text("holder"), lease.number("cost"), lease.time("ends_at_ms")})
			}
		default:
			c := Count{
				Algorithm: algorithm, Window: f.text("window"), Unit: f.text("unit"), Shadow: f.flag("shadow"),
				Used: f.number("used"), ResetAt: end, LockedUntil: f.time("locked_until_ms"),
			}
			for _, total := range f.list("closed") {
				c.Closed = append(c.Closed, Total{total.time("start_ms"), total.time("end_ms"), total.number("used")})
			}
			u.Counts = append(u.Counts, c)
		}
	}
	return u, nil
}
