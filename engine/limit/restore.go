package limit

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/packed"
)

// Everything else in this package trusts a Set: its encoding, and that its tokens
// agree with its counts. This file checks both, for a Set that comes from outside.

// The bounds on what is restored. Sums of such numbers stay far from overflow.
const (
	mostCount  = 4 * maxOwed
	mostCharge = maxOwed / maxChargesPerLimit
	mostStates = 4 * maxTargets
	mostUnits  = 3 * maxTargets
)

var (
	errBadState = errors.New("it has a count that no limit can reach")
	errBadLog   = errors.New("it has a log that does not add up")
	errBadToken = errors.New("it has tokens that do not agree with its counts")
	errBadAnnex = errors.New("it has a unit, plan, override or closed total that is not valid")
)

// RestoreShort is Decode for bytes that cannot be trusted, and that were read
// from a key no later than now. After an error, s is good only for Reset.
func (s *Set) RestoreShort(b []byte, end, now int64) (err error) {
	defer recoverMalformed(&err)
	calendars := s.decodeParts(slices.Clip(b), end)
	if err := s.checkParts(); err != nil {
		return err
	}
	if calendars > 1 {
		s.mergeCalendars(now)
	}
	return s.checkCounts(now)
}

// RestoreLarge is RestoreShort for all of a Set, as Save appended it. s must be new.
func (s *Set) RestoreLarge(saved []byte, now int64) (err error) {
	defer recoverMalformed(&err)
	if len(saved) == 0 || saved[0] != format2 {
		return codec.ErrMalformed
	}
	if err := s.Load(saved); err != nil {
		return err
	}
	if err := s.checkParts(); err != nil {
		return err
	}
	s.outdated = false // checkCounts refuses what needs an upgrade
	return s.checkCounts(now)
}

// recoverMalformed turns the panic of a decoder that has run off the end of its
// input into an error. The decoders have no checks of their own, for speed.
func recoverMalformed(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = codec.ErrMalformed
	default:
		panic(cause)
	}
}

func isTime(ms int64) bool  { return -farFuture <= ms && ms <= farFuture }
func isCount(n int64) bool  { return 0 <= n && n <= mostCount }
func isSerial(n int64) bool { return 0 <= n && n <= farFuture }
func isKeep(ms int64) bool  { return 0 <= ms && ms <= MaxWindow.Milliseconds() }

// checkParts checks what must hold of every state, ended or not, and the annex.
func (s *Set) checkParts() error {
	units, err := s.checkAnnex()
	if err != nil {
		return err
	}
	if len(s.states) > mostStates {
		return errBadState
	}
	for i := range s.states {
		st := &s.states[i]
		if err := checkStateID(st.storedID(), units); err != nil {
			return err
		}
		sound := isTime(st.end) || st.id == banID && st.end == endless
		if st.keepMs != 0 {
			sound = sound && st.id.kind() == Fixed && isKeep(st.keepMs) && isTime(st.endSkewMs)
		}
		if st.id.kind() == Fixed {
			sound = sound && isCount(st.count)
		}
		if !sound {
			return errBadState
		}
	}
	return s.checkTargets(units)
}

func checkStateID(stored stateID, units int) error {
	switch {
	case stored == leasesID || stored == banID:
		return nil
	case stored.kind() == waiting:
		stored = stored&^idAlgorithm | stateID(Bucket)
	case stored.kind() == shut:
		stored = stored.shuts()
	}
	return checkLimitID(stored, units)
}

// checkLimitID checks a stored ID, on a key that has this many units.
func checkLimitID(stored stateID, units int) error {
	l := stored.limit()
	if err := l.ValidateLimit(); err != nil {
		return fmt.Errorf("it has a limit that is not valid: %w", err)
	}
	if !stored.isLimit() || l.stateID()|l.Calendar.settings() != stored&^idUnit || int(stored&idUnit>>idUnitShift) > units {
		return errBadState
	}
	return nil
}

// checkAnnex writes the lists anew, so that their ends are right. It returns the number of units.
func (s *Set) checkAnnex() (units int, err error) {
	if !s.annex.present {
		return 0, nil
	}
	for _, name := range s.unitNames {
		if units++; units > mostUnits || len(name) == 0 || !validUnit(string(name)) {
			return 0, errBadAnnex
		}
	}

	var a Assignment
	s.Assignment(0, 0, &a)
	if len(a.Plan) > MaxPlanBytes || !isTime(a.PlanUntilMs) || len(a.Overrides) > MaxPerKey+1 {
		return 0, errBadAnnex
	}
	for _, o := range a.Overrides {
		if !isTime(o.UntilMs) || ValidateOverride(o.Limit, Forever) != nil {
			return 0, errBadAnnex
		}
	}
	s.setAssignment(&a)

	closed := keptEntries(s.annex.closed.entries, -endless)
	for _, e := range closed {
		if checkLimitID(e.stored, 0) != nil || e.stored.kind() != Fixed || !validUnit(string(e.unit)) ||
			!isTime(e.keepUntil) || !isTime(e.startMs) || !isTime(e.endMs) || !isCount(e.used) {
			return 0, errBadAnnex
		}
	}
	s.setClosed(closed)
	return units, nil
}

func (s *Set) checkTargets(units int) error {
	t := s.tokens
	if t == nil {
		return nil
	}
	if len(t.targets) > maxTargets || !isSerial(t.serial) || t.serial%serialStep != 0 || !isTime(t.keepUntil) {
		return errBadToken
	}
	for i, to := range t.targets {
		if to.charges == 0 {
			t.targets[i] = target{}
			continue
		}
		if err := checkLimitID(to.id|to.calendar, units); err != nil {
			return err
		}
		if t.targetOf(to.id) != i || checkAmount("rate", to.rateOrKeep) != nil || to.id.kind() == Fixed && !isKeep(to.rateOrKeep) {
			return errBadToken
		}
	}
	return nil
}

// refundables is how much tokens may take back out of each part of each count. A
// part is a log's entry, a counter's window by its end, or all of a fixed window.
type refundables map[refundable]int64

type refundable struct {
	id   stateID
	part int64
}

// cover notes that a part of a count has an amount.
func (r refundables) cover(id stateID, part, amount int64) {
	if len(r) > 0 && r[refundable{id, part}] <= amount {
		delete(r, refundable{id, part})
	}
}

// checkCounts drops the states that have ended, and checks the others and the tokens.
func (s *Set) checkCounts(now int64) error {
	s.dropEnded(now)
	owed, err := s.checkTokens(now)
	if err != nil {
		return err
	}
	for i := range s.states {
		if s.sameCountBefore(i) != nil {
			return errBadState
		}
		if err := s.checkState(&s.states[i], now, owed); err != nil {
			return err
		}
	}
	if len(owed) > 0 {
		return errBadToken
	}
	return nil
}

// checkTokens writes the tokens anew, and returns what they may give back.
func (s *Set) checkTokens(now int64) (refundables, error) {
	t := s.tokens
	if t == nil {
		return nil, nil
	}
	owed := refundables{}
	var charges [maxTargets]int64
	sound := t.rewrite(func(tok *token) bool {
		var own [maxTargets]int
		for _, c := range tok.charges {
			if own[c.target]++; own[c.target] > maxChargesPerLimit || !s.noteRefundable(c, now, owed) {
				return false
			}
			charges[c.target]++
		}
		return len(tok.charges) > 0 && isTime(tok.actAt) && isTime(tok.keepUntil) && tok.keepUntil <= t.keepUntil
	})
	for i, to := range t.targets {
		sound = sound && to.charges == charges[i]
	}
	if !sound || !s.noteWaiters(now, owed) {
		return nil, errBadToken
	}
	return owed, nil
}

// noteRefundable adds a charge to owed if it may yet be given back. It reports whether the charge is sound.
func (s *Set) noteRefundable(c charge, now int64, owed refundables) bool {
	id := s.tokens.targets[c.target].id
	if !id.isLimit() || c.cost < 0 || c.cost > mostCharge || !isTime(c.place) || id.numbersPlaces() && c.place > s.tokens.serial {
		return false
	}
	if c.cost == 0 || c.place == nowhere {
		return true
	}
	r, st := refundable{id, c.place}, s.find(id, now).state
	var counts bool
	switch id.kind() {
	case Fixed:
		r.part, counts = 0, st != nil && st.mark != 0 && c.place >= st.mark
	case Bucket:
		counts = st.logsPlace(c.place)
	case Counter:
		r.part = counter{}.countsUntil(&state{id: id}, c.place)
		counts = now < r.part
	default:
		counts = now < c.place+id.window()
	}
	if counts {
		owed[r] += c.cost
	}
	return owed[r] <= mostCount
}

// logsPlace reports whether a bucket, which may be nil, has a log that goes back to a place.
func (st *state) logsPlace(place int64) bool {
	return st != nil && st.mark != 0 && place >= st.log.oldest().at
}

// noteWaiters raises what is owed for each waiting call to what it added to its
// bucket, since giving up takes all of that back. It reports whether that is no less.
func (s *Set) noteWaiters(now int64, owed refundables) (sound bool) {
	sound = true
	for i := range s.states {
		bucket := &s.states[i]
		queue := s.find(bucket.id.queue(), now).state
		if bucket.id.kind() != Bucket || queue == nil || queue.holds == nil || queue.end >= bucket.end {
			continue
		}
		queue.holds.root.walk(func(n *node) {
			place := waiterPlace(n.name)
			if n.order > now && n.name == waiterName(place, s.tokens.secret) && bucket.logsPlace(place) {
				r := refundable{bucket.id, place}
				sound, owed[r] = sound && n.cost >= owed[r], n.cost
			}
		})
	}
	return sound
}

// checkState checks a live state, and takes what it covers out of owed.
func (s *Set) checkState(st *state, now int64, owed refundables) error {
	if st.hasLog() && !st.log.check(func(at, cost int64) { owed.cover(st.id, at, cost) }) {
		return errBadLog
	}
	var serial int64
	if s.tokens != nil {
		serial = s.tokens.serial
	}
	window, sound := st.id.window(), st.holds == nil
	switch st.id.kind() {
	case Lease:
		sound = st.checkHolds(func(n *node) bool { return checkName(n.name) == nil })
	case waiting:
		sound = st.checkHolds(func(n *node) bool {
			return len(n.name) == len(waiterName(0, 0)) && -markPart*window <= n.mark && n.mark <= markPart*window+markGivenUp
		})
	case Sliding:
		sound = sound && st.log.total != st.log.oldest().before && st.end == sliding{}.freeAt(st, now, 0)
	case Fixed:
		sound = sound && 0 <= st.mark && st.mark <= serial
		owed.cover(st.id, 0, st.count)
	case Counter:
		sound = sound && isCount(st.count) && isCount(st.previous) && st.end%window == 0 && st.end-now <= 2*window
		owed.cover(st.id, st.end, st.count)
		owed.cover(st.id, st.end-window, st.previous)
	case Bucket:
		sound = sound && st.checkDrain(now) && (st.mark == 0 || 0 < st.mark && st.mark <= serial && st.log.newest.at <= serial|1)
	default: // a lockout or the ban
		c := st.cause
		sound = sound && (st.count == 0 || isCount(st.count) && isTime(c.first) && isTime(c.last) && -mostCount <= c.ofFirst && c.ofFirst <= mostCount)
	}
	if !sound {
		return errBadState
	}
	return nil
}

func (st *state) checkDrain(now int64) bool {
	d := st.drain
	return 0 < st.count && isCount(st.count) && isTime(d.since) && d.since <= now &&
		0 < d.rate && d.rate <= MaxAmount && 0 <= d.part && d.part < st.id.window() && st.end == bucket{}.freeAt(st, now, 0)
}

func (st *state) checkHolds(check func(*node) bool) bool {
	if st.holds == nil || st.end > st.holds.lastOrder() {
		return false
	}
	sound, total := st.holds.root != nil, int64(0)
	st.holds.root.walk(func(n *node) {
		total += n.cost
		sound = sound && isCount(n.cost) && isCount(total) && isTime(n.order) && check(n)
	})
	return sound
}

// check reports whether l has the invariants of a log, and visits its entries.
func (l *log) check(visit func(at, cost int64)) bool {
	if len(l.tail.coded) > maxShortBytes {
		return false
	}
	first := l.oldest()
	p, sound := first, isTime(first.at)
	walk := func(r run) {
		sound = sound && r.before == p.before && r.at >= p.at && isTime(r.at)
		p = r.position
		for i := 0; sound && i < len(r.coded); {
			next, after := p.next(r.coded, i)
			sound = after-i <= 2*numberBytes && next.at > p.at && isTime(next.at) && isCount(next.before-p.before) && isCount(next.before-first.before)
			visit(p.at, next.before-p.before)
			p, i = next, after
		}
	}
	for i := 0; l.long != nil && i < l.long.Len(); i++ {
		walk(l.long.run(i))
	}
	walk(l.tail)
	visit(p.at, l.total-p.before)
	return sound && p == l.newest && isCount(l.total-p.before) && isCount(l.total-first.before)
}

// rewrite replaces each token with what change makes of it. It gives up, and
// reports false, if change does or the table is malformed.
func (t *tokenTable) rewrite(change func(*token) bool) bool {
	var rewritten packed.Map
	var place packed.Place
	var tok token
	var buf []byte
	for page := range t.byDigest.Pages() {
		for k, encoded := range t.byDigest.Entries(page) {
			if rewritten.Find(k, &place); len(encoded) == 0 || len(place.Value()) > 0 {
				return false
			}
			if tok = decodeToken(slices.Clip(encoded), tok.charges[:0]); !change(&tok) {
				return false
			}
			buf = tok.encode(buf[:0], t.targets)
			rewritten.PutAt(&place, buf)
		}
	}
	t.byDigest, t.steps, t.sweeps, t.newDue = rewritten, codec.Steps{}, [Urgencies]tokenSweep{}, DueTimes{}
	return true
}
