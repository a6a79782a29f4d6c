package engine

import (
	"context"

	"rlserver/engine/internal/store"
)

// When the skew changes, every open aligned or calendar window has to move. Doing
// that under all the locks would stop the server. So the new skew applies at once,
// a key is realigned when it is next used, and the sweeper visits the rest.
//
// Nothing records which keys are done: their windows show it. So after a crash or
// a failover, the next leader can visit them all again. Stamps tell it to.

// realignOnce realigns k, unless that has been done.
func (tx *Tx) realignOnce(k Key) {
	s := tx.find(k)
	if !s.Exists() || Type(s.Kind()) != RateLimit || s.stripe.following || tx.loadLimits(s).AlignedTo(tx.now, tx.skewMs) {
		return
	}
	grown := tx.grown
	tx.realign(k, tx.base.oldSkewMs, tx.skewMs)
	tx.grown = grown // at the memory cap, this must not make the call fail
}

// realign moves the aligned and calendar windows on k to a wall clock that has
// changed. A key of another type is left alone.
func (tx *Tx) realign(k Key, oldSkewMs, newSkewMs int64) {
	s := tx.find(k)
	if !s.Exists() || Type(s.Kind()) != RateLimit {
		return
	}
	limits := tx.loadLimits(s)
	if limits.Realign(tx.now, oldSkewMs, newSkewMs) {
		tx.storeLimits(s, limits)
	}
}

// keepTime polls the wall clock, and finishes any realignment. It is called with no lock held.
func (e *Engine) keepTime(ctx context.Context) {
	e.realigning.Lock()
	defer e.realigning.Unlock()
	e.clock.poll()
	base := e.clock.base.Load()
	if !base.realigning() {
		return
	}
	tx := e.NewTx()
	for db := range Databases {
		if tx.Select(db); !tx.realignDB(ctx, base) {
			return
		}
	}
	e.clock.realigned(base)
}

// realignDB realigns the selected database, a few keys at a time. It gives up,
// and reports false, if the engine no longer leads on that timebase.
func (tx *Tx) realignDB(ctx context.Context, base *timebase) (done bool) {
	const keysPerLock = 64
	var pace pacer
	var names []byte
	var keys []Key
	for c, leading := store.Cursor(0), true; c < store.End; pace.yield() {
		tx.Run(1<<c.Stripe(), Instant{}, func() {
			if leading = tx.base == base && !tx.stripe(c.Stripe()).following; !leading {
				return
			}
			names, keys = names[:0], keys[:0]
			c = tx.scanStep(c, new(keysPerLock), func(_ *store.Table, e store.Entry) {
				if Type(e.Kind()) == RateLimit {
					names = append(names, e.Key()...)
					keys = append(keys, KeyOf(names[len(names)-len(e.Key()):]))
				}
			})
			for _, k := range keys {
				tx.realignOnce(k)
			}
		})
		if !leading || ctx.Err() != nil {
			return false
		}
	}
	return true
}

// realigned notes that every key goes by the skew of base, if that is still in use.
func (c *steadyClock) realigned(base *timebase) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.following {
		c.base.CompareAndSwap(base, &timebase{origin: base.origin, skewMs: base.skewMs, oldSkewMs: base.skewMs})
	}
}
