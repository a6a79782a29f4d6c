package engine

import (
	"errors"
	"time"

	"rlserver/engine/limit"
)

// These methods are for a Go program that embeds the engine. Each call checks
// its arguments, takes its own locks, and works in database 0.

// Decide charges cost to key if lim has room for it.
func (e *Engine) Decide(key string, lim limit.Limit, cost int64) (limit.Decision, error) {
	return e.Ask(key, limit.Request{Limit: lim, Cost: cost})
}

// Peek says whether Decide would allow cost, and charges nothing.
func (e *Engine) Peek(key string, lim limit.Limit, cost int64) (limit.Decision, error) {
	return e.Ask(key, limit.Request{Limit: lim, Cost: cost, Peek: true})
}

// Ask is Decide for a request with any options.
func (e *Engine) Ask(key string, r limit.Request) (d limit.Decision, err error) {
	if err = r.Validate(); err == nil {
		err = e.Use(key, func(tx *Tx, k Key) error { return tx.Decide(k, &r, &d) })
	}
	return d, err
}

// DecideAll charges every part or none, and returns the decision that binds.
func (e *Engine) DecideAll(parts []Part) (verdict limit.Decision, err error) {
	if len(parts) == 0 {
		return verdict, errors.New("a group needs at least one limit")
	}
	if len(parts) > MaxParts {
		return verdict, ErrTooManyParts
	}
	var locks Locks
	for i := range parts {
		if err := parts[i].Validate(); err != nil {
			return verdict, err
		}
		locks |= parts[i].Key.Lock()
	}
	tx := e.txs.Get().(*Tx)
	defer e.txs.Put(tx)
	if full := tx.Change(locks, e.Now(), func() { err = tx.DecideAll(parts, &verdict) }); full != nil {
		return limit.Decision{}, full
	}
	return verdict, err
}

// Settle gives the true cost of a charge, and reports whether it still
// counted or something was charged.
func (e *Engine) Settle(key string, t limit.Settlement) (settled bool, err error) {
	if err = t.Validate(); err == nil {
		err = e.Use(key, func(tx *Tx, k Key) (err error) {
			settled, err = tx.Settle(k, t)
			return err
		})
	}
	return settled, err
}

// Acquire takes or renews a lease.
func (e *Engine) Acquire(key string, c limit.Claim) (d limit.Decision, err error) {
	if err = c.Validate(); err == nil {
		err = e.Use(key, func(tx *Tx, k Key) error { return tx.Acquire(k, &c, &d) })
	}
	return d, err
}

// Release ends a holder's lease, and reports whether it had one.
func (e *Engine) Release(key, holder string) (released bool, err error) {
	err = e.Use(key, func(tx *Tx, k Key) (err error) {
		released, err = tx.Release(k, holder)
		return err
	})
	return released, err
}

// Ban refuses every decision on key for a time, or limit.Forever.
func (e *Engine) Ban(key string, length time.Duration) error {
	if err := limit.ValidateBan(length); err != nil {
		return err
	}
	return e.Use(key, func(tx *Tx, k Key) error { return tx.Ban(k, length) })
}

// Reset deletes key, and with it every count, lease, ban, plan, override and closed total.
func (e *Engine) Reset(key string) error {
	return e.Use(key, func(tx *Tx, k Key) error {
		tx.Delete(k)
		return nil
	})
}

// Use calls act with a Tx that holds the lock of one key. act must not keep the Tx
// or the Key. If Use returns an error, the caller must ignore any results that act has set.
func (e *Engine) Use(key string, act func(*Tx, Key) error) (err error) {
	if len(key) > MaxKeyBytes { // before it is copied
		return ErrKeyTooLong
	}
	tx := e.txs.Get().(*Tx)
	defer e.txs.Put(tx)
	b := tx.buffers()
	b.name = append(b.name[:0], key...)
	k := KeyOf(b.name)
	full := tx.Change(k.Lock(), e.Now(), func() {
		if err = ErrClosed; !e.closed {
			err = act(tx, k)
		}
	})
	if full != nil {
		return full
	}
	return err
}
