package client

import (
	"errors"
	"fmt"

	"rlserver/engine/limit"
)

// A Fallback is how a limiter decides while the server cannot. Under any of
// them, a shadow limit admits.
type Fallback uint8

const (
	// FailLocal is the default. It applies the limit to a count in this process. That
	// count goes on from the server's last answer for the key, so a key that was
	// refused stays refused until its retry time. It knows nothing of what other
	// processes admit meanwhile, and is never sent to the server.
	FailLocal Fallback = iota
	// FailOpen decides as if the key had spent nothing. It refuses only what
	// the limit could never admit. If the server is out of memory it acts as FailLocal,
	// or anyone could turn the limits off by filling the server with keys.
	FailOpen
	// FailClosed decides as if the key had nothing left for the next second.
	FailClosed
)

// stricter returns the fallback that admits less.
func (f Fallback) stricter(other Fallback) Fallback {
	if f == FailOpen || other == FailClosed {
		return other
	}
	return f
}

// isForced reports whether op has Force, which all its charges have or none.
func isForced[Op operation](op Op) bool { return op.charge(0).force }

// fallBack answers op by a fallback, since the server did not.
func fallBack[Op degradable[Op]](c *Client, f Fallback, op Op, cause error) (Decision, error) {
	var (
		d   limit.Decision
		err error
	)
	if f == FailLocal || f == FailOpen && errors.Is(cause, ErrFull) {
		var full bool
		d, full, err = countLocally(c, op)
		if full {
			c.local.warnFull("new keys are counted approximately until the server is back")
			cause = fmt.Errorf("%w; and in this process, %w", cause, ErrFull)
		}
	} else {
		d, err = op.decideStatically(staticFallback{nowMs: c.now().UnixMilli(), closed: f != FailOpen})
	}
	switch {
	case err != nil:
		return Decision{}, err
	case isForced(op) && c.server == nil:
		return Decision{}, cause
	case isForced(op):
		return Decision{}, fmt.Errorf("rlserver: the server may not have recorded a forced cost: %w", cause)
	}
	return newDecision(d, cause), nil
}

// countLocally is FailLocal. A charge has to pass both the embedded engine, which
// knows the limit's algorithm, and the history, which knows what the server last
// said. It reports whether the engine had no memory for the charge.
func countLocally[Op degradable[Op]](c *Client, op Op) (verdict limit.Decision, full bool, err error) {
	h := c.history
	h.deciding.Lock()
	defer h.deciding.Unlock()
	now := h.instant()

	for i := range op.size() {
		if ch := op.charge(i); ch.unknown { // the server may have a rule for it
			most, spanMs := h.ruleFor(&ch, now.ms)
			h.open(&ch, limit.Decision{Limit: most, Remaining: most}, spanMs, now)
		}
	}
	// The engine must not charge what the history is going to refuse.
	asked := op
	if !isForced(op) && !historyAdmits(h, op, now) {
		asked = op.asPeek()
	}
	verdict, err = decideLocally(c, asked)
	if full = errors.Is(err, ErrFull); full {
		verdict, err = countWithoutMemory(c, op, now)
	}
	if err != nil {
		return verdict, full, err
	}
	return applyHistory(h, op, verdict, now), full, nil
}

func historyAdmits[Op operation](h *history, op Op, now instant) bool {
	for i := range op.size() {
		ch := op.charge(i)
		if d := h.check(&ch, now); !d.Allowed && binds(&ch, &d) {
			return false
		}
	}
	return true
}

// binds reports whether a count's decision bears on the verdict.
func binds(c *charge, d *limit.Decision) bool { return !c.limit.Shadow || d.Banned }

// countWithoutMemory hands op's counts over to the history, and returns what the
// engine says of them as they stand.
func countWithoutMemory[Op degradable[Op]](c *Client, op Op, now instant) (limit.Decision, error) {
	// The span of a rule or a calendar shows in the reset time of a first charge.
	first, err := op.decideStatically(staticFallback{nowMs: now.unixMs})
	if err != nil {
		return first, err
	}
	spans := make([]int64, op.size())
	for i := range spans {
		spans[i] = partOf(op, i, first).ResetAtMs - now.unixMs
	}
	verdict, err := decideLocally(c, op.asPeek())
	if err != nil {
		return verdict, err
	}
	for i, spanMs := range spans {
		ch := op.charge(i)
		c.history.open(&ch, partOf(op, i, verdict), ch.spanOr(spanMs), now)
	}
	return verdict, nil
}

// applyHistory tightens the engine's decisions on op by the history, and spends
// from the history what is charged.
func applyHistory[Op operation](h *history, op Op, verdict limit.Decision, now instant) limit.Decision {
	admitted, waitMs := verdict.Allowed && historyAdmits(h, op, now), verdict.RetryAfterMs
	for i := range op.size() {
		ch, counted := op.charge(i), partOf(op, i, verdict)
		d := h.check(&ch, now)
		if ch.force || admitted && !ch.peek {
			if spent := h.spend(&ch, now); spent != 0 {
				d.Remaining = max(0, d.Remaining-spent)
			}
		}
		if d.Limit == limit.NoLimit && d.Banned && counted.Limit != limit.NoLimit {
			d.Limit, d.Remaining = counted.Limit, 0
		}
		if parts := op.parts(); parts != nil && d.Tighter(&counted) {
			parts[i] = d
		}
		if binds(&ch, &d) && d.Tighter(&verdict) {
			verdict = d
		}
	}
	if verdict.Allowed { // the engine has given the call its turn
		verdict.RetryAfterMs = waitMs
	}
	return verdict
}
