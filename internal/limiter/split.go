package limiter

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/keyspace"
)

// A split is a decision whose keys are on several shards. Each shard reserves its
// leg, side by side, and if one refuses or fails, the others take theirs back.
// Locking the keys across two rounds would be exact, but would hold up every other
// call on them for a commit, and for much longer when a node dies.
//
// Invariants:
//
//  1. A call is admitted only when every charge is committed. So whichever node
//     dies, the worst that is left is a charge for a call that was not admitted.
//  2. Only what this call charged is taken back, and not while a repeat of its
//     token relies on it; see repeats.
//  3. Until it is taken back, a charge can refuse other callers. So after a key
//     has refused or failed, its calls probe before they charge; see suspects.
//  4. The call is tallied once.
//
// Shared counts are known only once their keys' leaders have chosen the limits, so
// they take a round of their own.
type split struct {
	dispatcher
	// One of check and explicit has the keys.
	check    *Check
	explicit selection
	call     limit.Request // for Peek, Force and Delay

	legs    []*leg
	tallied bool
	// overtaken is set if other callers kept the legs of a DELAY call from agreeing on a moment.
	overtaken bool
	// leftover is why a charge may have been left behind, or nil.
	leftover error
}

// decide returns the parts that were decided, in the order of the call. If one shard
// refuses and another fails, the call is refused, and the parts of that one are missing.
func (s *split) decide(verdict *limit.Decision) (selection, error) {
	probing := !s.call.Peek && !s.call.Force && s.hasSuspect()
	if probing {
		s.ask(probe)
	}
	if !probing || s.passes() {
		s.ask(reserve)
		s.agreeOnMoment()
	}
	if !s.passes() {
		s.takeBack(s.legs)
	}

	decided, refusals := s.collect()
	if err := s.failure(len(refusals) > 0 && !s.call.Force); err != nil {
		return selection{}, err
	}
	answered := s.legs[slices.IndexFunc(s.legs, func(g *leg) bool { return g.err == nil })]
	binding := decided.bind(verdict, answered.nowMs)
	// The wait comes from the legs, since a leg may have to wait longer than any one of its parts.
	switch {
	case len(refusals) > 0:
		verdict.RetryAfterMs = slices.MaxFunc(refusals, func(a, b int64) int { return cmp.Compare(uint64(a), uint64(b)) }) // so Never, which is negative, is longest
	case s.overtaken: // the caller backs off for as long as it has tried
		verdict.Allowed, verdict.Remaining, verdict.RetryAfterMs = false, 0, max(1, s.elapsed())
	case verdict.Allowed:
		verdict.RetryAfterMs = max(0, s.moment()-s.elapsed())
	}
	s.tally(binding, verdict)
	return decided, nil
}

// passes reports whether the legs so far let the call's charges stay.
func (s *split) passes() bool {
	return !s.overtaken && !slices.ContainsFunc(s.legs, func(g *leg) bool { return g.err != nil || !g.verdict.Allowed && !s.call.Force })
}

// ask makes new legs for the whole call, and runs them.
func (s *split) ask(a action) {
	s.legs = nil
	for i := range s.explicit.parts {
		s.legFor(&s.legs, s.explicit.parts[i].Key).copyPart(&s.explicit, i)
	}
	for i := 0; s.check != nil && i < len(s.check.Keys); i++ {
		g := s.legFor(&s.legs, s.check.Keys[i].Key)
		g.check.Keys, g.check.Call, g.places = append(g.check.Keys, s.check.Keys[i]), s.check.Call, append(g.places, i)
	}
	s.run(s.legs, a)

	var found []*selection
	for _, g := range s.legs {
		if g.err != nil {
			return
		}
		found = append(found, &g.shared)
	}
	all := inCallOrder(found)
	all.dropRepeats(len(all.parts))
	// A call that is refused already must not charge its shared counts, but reports on them.
	if !s.passes() {
		a = probe
	}
	banned := !s.call.Force && slices.ContainsFunc(s.legs, func(g *leg) bool { return g.verdict.Banned })
	var shared []*leg
	for i := range all.parts {
		all.parts[i].Peek = all.parts[i].Peek || banned // a ban starts no lockout
		s.legFor(&shared, all.parts[i].Key).copyPart(&all, i)
	}
	s.run(shared, a)
	s.legs = append(s.legs, shared...)
}

// legFor returns the leg of a key's shard, which it adds to legs if it is not there.
func (s *split) legFor(legs *[]*leg, k engine.Key) *leg {
	shard := s.shardOf(k)
	if i := slices.IndexFunc(*legs, func(g *leg) bool { return g.shard == shard }); i >= 0 {
		return (*legs)[i]
	}
	*legs = append(*legs, &leg{shard: shard, verbose: s.check != nil && s.check.Call.Verbose})
	return (*legs)[len(*legs)-1]
}

// run has some legs do an action, side by side.
func (s *split) run(legs []*leg, a action) {
	if len(legs) == 0 {
		return
	}
	// The leg that is most likely to refuse saves a round by tallying the call itself.
	tallier := max(0, slices.IndexFunc(legs, s.isSuspect))
	tasks := make([]keyspace.Task, len(legs))
	for i, g := range legs {
		g.action, g.tallies = a, i == tallier && !s.tallied && !s.call.Peek && a != takeBack
		tasks[i] = s.task(g.shard, g)
	}
	s.round(tasks)
	for i, g := range legs {
		err := tasks[i].Err
		if a == takeBack {
			g.charges, s.leftover = nil, cmp.Or(s.leftover, err)
			continue
		}
		if g.err = err; err != nil {
			s.noteFailure(g)
			continue
		}
		g.places, g.startMs = nil, cmp.Or(g.startMs, g.nowMs)
		s.tallied = s.tallied || g.tallies && !g.verdict.Allowed
		for j := 0; !g.verdict.Allowed && !s.call.Peek && j < len(g.parts); j++ {
			if p := &g.parts[j]; !p.Decision.Allowed && (!p.Shadow || p.Decision.Banned) {
				s.suspects.add(p.Key)
			}
		}
	}
}

func (s *split) noteFailure(g *leg) {
	// A failed leg's charges are undone, or were never committed, or cannot be known.
	if g.charges = nil; errors.Is(g.err, keyspace.ErrUncertain) {
		s.leftover = cmp.Or(s.leftover, g.err)
	}
	for key := range g.keys {
		s.suspects.add(key)
	}
}

func (s *split) isSuspect(g *leg) bool {
	for key := range g.keys {
		if s.suspects.has(key) {
			return true
		}
	}
	return false
}

func (s *split) hasSuspect() bool {
	if s.check == nil {
		return slices.ContainsFunc(s.explicit.parts, func(p engine.Part) bool { return s.suspects.has(p.Key) })
	}
	inForce := s.Rules()
	return slices.ContainsFunc(s.check.Keys, func(subject Subject) bool {
		shared := s.sharedKey(inForce, subject.Key)
		return s.suspects.has(subject.Key) || shared != nil && s.suspects.has(engine.KeyOf(shared))
	})
}

func (s *split) takeBack(legs []*leg) {
	s.run(slices.DeleteFunc(slices.Clone(legs), func(g *leg) bool { return len(g.charges) == 0 }), takeBack)
}

// moment returns how long after its first round a leg is charged for, or zero if it need not wait.
func (g *leg) moment() int64 {
	if g.verdict.RetryAfterMs <= 0 {
		return 0
	}
	return g.nowMs - g.startMs + g.verdict.RetryAfterMs
}

// moment returns the latest of the legs' moments.
func (s *split) moment() (latest int64) {
	for _, g := range s.legs {
		latest = max(latest, g.moment())
	}
	return latest
}

// elapsed returns the least time that has passed on a leg that was charged again.
func (s *split) elapsed() (least int64) {
	for _, g := range s.legs {
		if passed := g.nowMs - g.startMs; passed > 0 && (least == 0 || passed < least) {
			least = passed
		}
	}
	return least
}

// maxMoves is how often the legs of a delayed call follow one another before it is refused.
const maxMoves = 32

// agreeOnMoment moves the charges of a delayed call to the moment of its latest leg.
// A leg that moves may find others ahead of it, and then the rest have to follow.
//
// No leg asks for a later moment than it must, though that would save moves. A queue
// gives its moments out in order, so every later caller would lose that time too.
func (s *split) agreeOnMoment() {
	longest := s.call.Delay.Milliseconds()
	for agreed, moves := int64(0), 0; s.passes() && s.moment() > agreed && agreed < longest; moves++ {
		if moves == maxMoves {
			s.overtaken = true
			return
		}
		agreed = min(s.moment(), longest)
		early := slices.DeleteFunc(slices.Clone(s.legs), func(g *leg) bool { return g.moment() >= agreed || !g.queues() })
		if s.takeBack(early); s.leftover != nil {
			s.legs[0].err = s.leftover
			return
		}
		for _, g := range early {
			g.earliestMs, g.latestMs = g.startMs+agreed, g.startMs+longest
		}
		s.run(early, reserve)
	}
}

// queues reports whether a leg has a limit that can be charged for a later moment.
func (g *leg) queues() bool {
	return slices.ContainsFunc(g.parts, func(p engine.Part) bool { return p.Algorithm == limit.Sliding || p.Algorithm == limit.Bucket })
}

// collect returns the parts of the legs that answered, and the waits of those that refused.
func (s *split) collect() (decided selection, refusals []int64) {
	var answered []*selection
	for _, g := range s.legs {
		if g.err != nil {
			continue
		}
		if answered = append(answered, &g.selection); !g.verdict.Allowed {
			refusals = append(refusals, g.verdict.RetryAfterMs)
		}
	}
	return inCallOrder(answered), refusals
}

// failure returns the call's error. A refusal stands though another shard is down
// or full, since callers that fail open would admit on an error.
func (s *split) failure(refused bool) (err error) {
	for _, g := range s.legs {
		_, down := errors.AsType[*keyspace.Failure](g.err)
		if outage := down || errors.Is(g.err, engine.ErrFull); !outage {
			err = cmp.Or(g.err, err)
		} else if !refused {
			err = cmp.Or(err, g.err)
		}
	}
	switch {
	case err == nil || s.leftover == nil:
		return err
	case errors.Is(s.leftover, keyspace.ErrUncertain):
		return s.leftover
	}
	return uncertain(leftCharged, err)
}

const leftCharged = "the call failed, and some of its limits may be left charged"

func uncertain(what string, cause error) error {
	return &keyspace.Failure{Code: "UNCERTAIN", Text: what + ": " + cause.Error(), Outcome: keyspace.ErrUncertain}
}

// tally counts the call, unless a leg has. A refusal is sent to the key's leader, which
// keeps the list for RL.TOP. An admission is counted on this node, which saves a round.
func (s *split) tally(binding *engine.Part, verdict *limit.Decision) {
	switch {
	case s.tallied || s.call.Peek:
	case verdict.Allowed && !verdict.WouldRefuse:
		s.admitted[binding.Algorithm].Add(1)
	default:
		_ = s.send(s.shardOf(binding.Key), &tally{binding.Key, binding.Algorithm, *verdict}) // the verdict stands without it
	}
}

// admissions counts the calls that this node has admitted and no engine has counted, by the algorithm that bound them.
type admissions [limit.EndOfAlgorithms]atomic.Int64

// AddStats adds the decisions that no engine has counted.
func (l *Limiter) AddStats(stats *engine.Stats) {
	for a := range l.admitted {
		stats.Decisions[a].Admitted += l.admitted[a].Load()
	}
}
