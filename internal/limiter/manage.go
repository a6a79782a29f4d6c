package limiter

import (
	"math"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// The requests in this file change or describe one key, and make no decision.

// An Assign puts a key on a plan that the rules have.
type Assign struct {
	Key engine.Key
	// Plan is empty to take the key off its plan.
	Plan string
	// For is how long that lasts. Zero means until it is changed.
	For time.Duration
}

func orForever(length time.Duration) time.Duration {
	if length == 0 {
		return limit.Forever
	}
	return length
}

// Validate implements Request.
func (r *Assign) Validate() error { return limit.ValidateAssign(r.Plan, orForever(r.For)) }

func (r *Assign) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Assign) apply(in Scope, _ *Limiter) error {
	if r.Plan == "" {
		return in.Tx.Assign(r.Key, "", limit.Forever)
	}
	plan, err := planNamed(in.Rules, []byte(r.Plan))
	if err != nil {
		return err
	}
	return in.Tx.Assign(r.Key, plan.Name, orForever(r.For))
}

func (r *Assign) arguments(c *codec) {
	c.key(&r.Key)
	c.text(&r.Plan)
	number(c, &r.For)
}

func (*Assign) results(*codec) {}

// An Override replaces a key's limit on the same count, or adds one.
type Override struct {
	Key engine.Key
	// Limit is the zero Limit to lift all the key's limits. Its unit must be one that the rules have.
	Limit limit.Limit
	// For is how long that lasts. Zero means until it is changed.
	For time.Duration
	// None ends every override on the key instead.
	None bool
}

// Validate implements Request.
func (r *Override) Validate() error { return limit.ValidateOverride(r.Limit, orForever(r.For)) }

func (r *Override) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Override) apply(in Scope, _ *Limiter) error {
	if r.None {
		return in.Tx.EndOverrides(r.Key)
	}
	if err := checkUnit(in.Rules, r.Limit.Unit); err != nil {
		return err
	}
	return in.Tx.Override(r.Key, r.Limit, orForever(r.For))
}

func (r *Override) arguments(c *codec) {
	c.key(&r.Key)
	c.limit(&r.Limit)
	number(c, &r.For)
	c.flag(&r.None)
}

func (*Override) results(*codec) {}

// A Reset forgets a key's counts, leases, lockouts and ban. Its plan, overrides
// and closed totals stay, and so do its rule's shared counts.
type Reset struct {
	Key engine.Key

	// Had is false if there was nothing to forget.
	Had bool
}

// Validate implements Request.
func (*Reset) Validate() error { return nil }

func (r *Reset) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Reset) apply(in Scope, _ *Limiter) (err error) {
	r.Had, err = in.Tx.Reset(r.Key)
	return err
}

func (r *Reset) arguments(c *codec) { c.key(&r.Key) }
func (r *Reset) results(c *codec)   { c.flag(&r.Had) }

// An Unban lifts a key's ban and lockouts, and keeps its counts.
type Unban struct {
	Key engine.Key

	// Had is false if there was nothing to lift.
	Had bool
}

// Validate implements Request.
func (*Unban) Validate() error { return nil }

func (r *Unban) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Unban) apply(in Scope, _ *Limiter) (err error) {
	r.Had, err = in.Tx.Unban(r.Key)
	return err
}

func (r *Unban) arguments(c *codec) { c.key(&r.Key) }
func (r *Unban) results(c *codec)   { c.flag(&r.Had) }

// An Inspect describes what a key holds.
type Inspect struct {
	Key engine.Key

	Report limit.Report
}

// Validate implements Request.
func (*Inspect) Validate() error { return nil }

func (r *Inspect) keys(yield func(engine.Key) bool) { yield(r.Key) }

func (r *Inspect) apply(in Scope, _ *Limiter) (err error) {
	r.Report, err = in.Tx.Report(r.Key)
	return err
}

func (r *Inspect) arguments(c *codec) { c.key(&r.Key) }

func (r *Inspect) results(c *codec) {
	const unbounded = math.MaxInt // only the length of the response bounds a list
	report := &r.Report
	list(c, &report.Limits, unbounded, func(u *limit.Usage) {
		c.limit(&u.Limit)
		c.numbers(&u.Used, &u.ResetAtMs, &u.LockedUntilMs, &u.StartMs, &u.EndMs)
	})
	list(c, &report.Leases, unbounded, func(u *limit.LeaseUsage) {
		c.text(&u.Holder)
		c.numbers(&u.Cost, &u.EndsAtMs)
	})
	list(c, &report.Closed, unbounded, func(t *limit.ClosedTotal) {
		c.limit(&t.Limit)
		c.numbers(&t.StartMs, &t.EndMs, &t.Used)
	})
	list(c, &report.Overrides, unbounded, func(o *limit.Override) {
		c.limit(&o.Limit)
		c.numbers(&o.UntilMs)
	})
	c.bytes(&report.Plan)
	c.numbers(&report.Leased, &report.LeasesEndAtMs, &report.BannedUntilMs, &report.PlanUntilMs)
}
