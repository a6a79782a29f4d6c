package limit

import (
	"errors"
	"fmt"
	"time"
)

// MaxNameBytes is the length of the longest token or holder.
const MaxNameBytes = 512

// TokenGrace is how long a token can be settled after its call, even if its
// charge has stopped counting, and how long it is remembered once it is settled.
const TokenGrace = 15 * time.Minute

var errName = fmt.Errorf("want 1 to %d bytes", MaxNameBytes)

func checkName(name string) error {
	if name == "" || len(name) > MaxNameBytes {
		return errName
	}
	return nil
}

// maxOwed is the most that settling can bring a limit to. Sums stay far from overflow.
const maxOwed = 1000 * MaxAmount

var errOwed = errors.New("settling at this cost would take what is used past 10^18")

// remembers reports whether st, which may be nil, has a charge with this token that counts at time t.
func remembers(st *state, token string, t int64) bool {
	if st == nil || t >= st.end {
		return false
	}
	h := st.holds.get(token)
	return h.cost != 0 && st.id.algorithm().counts(st, h, t)
}

// chargeAmongHolds charges a request that has a token, or whose limit has had some.
func (s *Set) chargeAmongHolds(st *state, r *Request, now int64) {
	a := st.id.algorithm()
	if r.ID == "" {
		a.charge(st, now, r.Cost, r.Max)
	} else {
		s.putHold(st, r.ID, a.hold(st, now, r.Cost, r.Max))
	}
	s.dropHolds(st, func(h hold) bool { return !a.counts(st, h, now) })
}

func (s *Set) putHold(st *state, name string, h hold) {
	if st.holds == nil {
		st.holds = new(holds)
	}
	if st.holds.put(name, h, s.back); st.holds.root == nil {
		st.holds = nil
	}
}

// dropHolds removes the first few holds that have ended: more than any call
// adds, and too few to hold anyone up.
func (s *Set) dropHolds(st *state, ended func(hold) bool) {
	const few = 16
	for i := 0; i < few && st.holds != nil; i++ {
		first := st.holds.first()
		if !ended(first.hold) {
			return
		}
		s.putHold(st, first.name, hold{})
	}
}

// A Settlement gives the true cost of the charge that was made with a token.
type Settlement struct {
	Token string
	// Cost may be more than was charged, even past the limit. Zero is a
	// refund, after which the token is unknown.
	Cost int64
}

// Validate reports what is wrong with a settlement built in Go.
func (t Settlement) Validate() error {
	if err := checkName(t.Token); err != nil {
		return invalid("token", []byte(t.Token), err)
	}
	return checkAmount("cost", t.Cost)
}

// Settle changes the charge on every limit in which it still counts, in the
// window that it was made in, and reports whether there was any.
func (s *Set) Settle(t Settlement, now int64) (settled bool, err error) {
	var found []*state
	for i := range s.states {
		if st := &s.states[i]; st.id.isLimit() && remembers(st, t.Token, now) {
			if t.Cost > st.holds.get(t.Token).cost && max(st.id.algorithm().used(st, now), st.count) > maxOwed {
				return false, errOwed
			}
			found = append(found, st)
		}
	}
	for _, st := range found {
		h := st.holds.get(t.Token)
		s.putHold(st, t.Token, hold{h.order, t.Cost, h.mark})
		st.id.algorithm().settle(st, h, now, t.Cost-h.cost)
	}
	if len(found) > 0 {
		s.dropEnded(now)
	}
	return len(found) > 0, nil
}
