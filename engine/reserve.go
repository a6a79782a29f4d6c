package engine

import (
	"crypto/rand"
	"slices"

	"rlserver/engine/limit"
)

// Reserve is DecideAll for a call that also has keys in another engine, which may
// yet refuse it. It sets a receipt for each part, for TakeBack. It leaves Stats and
// Top as they were, since the verdict of these parts may not be that of the call.
//
// Only a charge with a token can be found again, so a part with no ID is charged
// under a random one, which is remembered for [limit.ReceiptLife].
func (tx *Tx) Reserve(parts []Part, receipts []limit.Receipt, verdict *limit.Decision) error {
	named, madeUp := slices.Clone(parts), rand.Text()
	for i := range named {
		p := &named[i]
		if p.ID == "" && p.Cost != 0 {
			p.ID, p.TTL = madeUp, limit.ReceiptLife
		}
		err := tx.withLimits(p.Key, func(limits *limit.Set) (bool, error) {
			receipts[i] = limits.ReceiptFor(&p.Request, tx.now)
			return false, nil
		})
		if err != nil {
			clear(receipts)
			return err
		}
	}
	err := tx.decideAll(named, verdict, false)
	call := optionsOf(parts)
	for i := range named {
		parts[i].Decision = named[i].Decision
		if charged := call.force || verdict.Allowed && named[i].Decision.Allowed; err != nil || call.peek || !charged {
			receipts[i] = limit.Receipt{}
		}
	}
	return err
}

// TakeBack undoes the charge that Reserve made on k under a limit, within
// [limit.ReceiptLife]. A lockout that the charge has caused meanwhile ends too.
func (tx *Tx) TakeBack(k Key, l *limit.Limit, receipt limit.Receipt) error {
	return tx.withLimits(k, func(limits *limit.Set) (bool, error) { return limits.TakeBack(l, receipt, tx.now), nil })
}
