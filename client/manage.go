package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
)

// Forever is the length of a ban, an assignment or an override that has no end.
const Forever = limit.Forever

const wordNone = "NONE"

func lengthWord(length time.Duration) string {
	if length == Forever {
		return "FOREVER"
	}
	return limit.FormatDuration(length)
}

// Ban refuses every call on key, under this prefix, for a time or [Forever]. It
// replaces an earlier ban.
//
// In an outage the error wraps [ErrUnavailable], and only [FailLocal] applies the
// ban, until the server next admits the key.
func (l *Limiter) Ban(ctx context.Context, key string, length time.Duration) error {
	name := nameOf(l.prefix, key)
	_, err := l.client.update(ctx, update{
		args: []any{"RL.BAN", name, lengthWord(length)},
		local: func(s *store) (bool, error) {
			if l.client.server != nil { // the history keeps the ban, and sees it lifted
				return true, limit.ValidateBan(length)
			}
			return true, s.engine.Ban(name, length)
		},
		remember: func(h *history) { h.ban(hashName(l.prefix, key), length) },
	})
	return err
}

// Unban lifts the ban and the lockouts on key, under this prefix, and keeps its
// counts. In an outage it returns an error that wraps [ErrUnavailable], and acts
// only on what [FailLocal] counts.
func (l *Limiter) Unban(ctx context.Context, key string) error {
	name := nameOf(l.prefix, key)
	_, err := l.client.update(ctx, update{
		args:     []any{"RL.UNBAN", name},
		local:    func(s *store) (bool, error) { return true, s.limiter.Do(&limiter.Unban{Key: keyOf(name)}) },
		remember: func(h *history) { h.unban(hashName(l.prefix, key)) },
	})
	return err
}

// Reset forgets all that key has spent under this prefix, and its leases, lockouts
// and ban. Its plan, overrides and kept totals stay. In an outage it returns an error
// that wraps [ErrUnavailable], and clears only what [FailLocal] counts.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	name := nameOf(l.prefix, key)
	_, err := l.client.update(ctx, update{
		args:     []any{"RL.RESET", name},
		local:    func(s *store) (bool, error) { return true, s.limiter.Do(&limiter.Reset{Key: keyOf(name)}) },
		remember: func(h *history) { h.reset(hashName(l.prefix, key)) },
	})
	return err
}

// Assign puts a rule's key on a plan of the rules, for a time or [Forever], in place
// of its rule and of any earlier plan. Counts that the two have in common go on.
//
// In an outage the error wraps [ErrUnavailable]. It is safe to call again.
func (l *Limiter) Assign(ctx context.Context, key, plan string, length time.Duration) error {
	if plan = strings.TrimSpace(plan); plan == "" || strings.EqualFold(plan, wordNone) {
		return errors.New("rlserver: Assign needs the name of a plan: to take a key off its plan, use Unassign")
	}
	if err := limit.ValidateAssign(plan, length); err != nil {
		return fmt.Errorf("rlserver: %w", err)
	}
	name := nameOf(l.prefix, key)
	err := l.changeTerms(ctx, &limiter.Assign{Key: keyOf(name), Plan: plan, For: length}, "RL.ASSIGN", name, plan, "FOR", lengthWord(length))
	if err == nil && l.client.server != nil {
		l.client.history.assign(hashName(l.prefix, key), plan, length)
	}
	return err
}

// Unassign takes a rule's key off its plan, so that its rule applies again.
func (l *Limiter) Unassign(ctx context.Context, key string) error {
	name := nameOf(l.prefix, key)
	err := l.changeTerms(ctx, &limiter.Assign{Key: keyOf(name)}, "RL.ASSIGN", name, wordNone)
	if err == nil && l.client.server != nil {
		l.client.history.assign(hashName(l.prefix, key), "", 0)
	}
	return err
}

// Override gives a rule's key a limit, for a time or [Forever]. It replaces the key's
// limit with the same algorithm, window and unit, or else is added to them.
// [Unlimited] lifts them all.
//
// In an outage the error wraps [ErrUnavailable]. It is safe to call again.
func (l *Limiter) Override(ctx context.Context, key string, lim Limit, length time.Duration) (err error) {
	name := nameOf(l.prefix, key)
	r := limiter.Override{Key: keyOf(name), For: length}
	if !lim.isUnlimited() {
		r.Limit, err = lim.parse()
	}
	if err == nil {
		err = limit.ValidateOverride(r.Limit, length)
	}
	if err != nil {
		return fmt.Errorf("rlserver: %w", err)
	}
	return l.changeTerms(ctx, &r, "RL.OVERRIDE", name, string(lim), "FOR", lengthWord(length))
}

// EndOverrides ends every override on a rule's key.
func (l *Limiter) EndOverrides(ctx context.Context, key string) error {
	name := nameOf(l.prefix, key)
	return l.changeTerms(ctx, &limiter.Override{Key: keyOf(name), None: true}, "RL.OVERRIDE", name, wordNone)
}

// changeTerms changes a key's plan or overrides. With a server, it sends args and
// keeps no copy in this process, which would go stale when another client changes
// the key. With no server, it runs r.
func (l *Limiter) changeTerms(ctx context.Context, r limiter.Request, args ...any) error {
	c := l.client
	if !l.byRule {
		return fmt.Errorf("rlserver: %w", errPlanWithoutRule)
	}
	if err := c.ready(ctx); err != nil {
		return err
	}
	if c.server == nil {
		return c.local.use(func(s *store) error { return s.limiter.Do(r) })
	}
	_, err := c.server.do(ctx, args)
	return err
}
