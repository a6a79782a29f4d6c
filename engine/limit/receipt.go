package limit

import (
	"slices"
	"time"

	"rlserver/engine/internal/packed"
)

// ReceiptLife is how long a charge can be taken back by its Receipt.
const ReceiptLife = 30 * time.Second

// A Receipt is what it takes to undo one charge.
type Receipt struct {
	// Token is the call's ID, or one that was made up for it. It is empty if the
	// call changed nothing, as when it was refused or sent again.
	Token string
	// LeaseEnd and LeaseCost are the lease that the call's lease replaced, if any.
	LeaseEnd, LeaseCost int64
}

// ReceiptFor returns the receipt that r will have if it is charged now.
func (s *Set) ReceiptFor(r *Request, now int64) Receipt {
	st := s.find(s.idOf(&r.Limit), now).state
	switch {
	case !r.stores():
		return Receipt{}
	case st == nil:
		return Receipt{Token: r.ID}
	case r.Algorithm == Lease:
		replaced := st.holds.get(r.ID)
		return Receipt{r.ID, replaced.order, replaced.cost}
	}
	if s.repeatOf(st, r, now, new(TokenCache)).until > now {
		return Receipt{}
	}
	return Receipt{Token: r.ID}
}

// TakeBack undoes the charge on a limit that has this receipt, and reports
// whether it changed s. The token no longer knows of that limit.
func (s *Set) TakeBack(l *Limit, receipt Receipt, now int64) (changed bool) {
	switch {
	case receipt.Token == "":
		return false
	case l.Algorithm == Lease:
		return s.replaceLease(receipt.Token, hold{order: receipt.LeaseEnd, cost: receipt.LeaseCost}, now)
	case s.tokens == nil:
		return false
	}
	target := s.tokens.targetOf(s.idOf(l))
	if target < 0 {
		return false
	}
	var place packed.Place
	var buf [usualCharges]charge
	s.tokens.find(receipt.Token, &place)
	t := s.remembered(&place, now, buf[:0])
	s.refund(t.charges, target, costOn(t.charges, target), now)
	t.charges = slices.DeleteFunc(t.charges, func(c charge) bool { return c.target == target })
	s.tokens.put(&place, &t, s.back)
	s.closeTokens()
	s.dropEnded(now)
	return true
}
