package limiter

import (
	"cmp"
	"errors"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// An action is what a leg asks of its shard.
type action uint8

const (
	// probe charges nothing. A limit that refuses starts its lockout.
	probe action = iota
	// reserve charges every part or none, in a way that can be taken back.
	reserve
	// takeBack undoes the leg's charges, and decides again as a peek.
	takeBack

	actions // the number of them
)

// A leg is the share that one shard has of a split call. It goes to the shard's
// leader once for each action, and carries all that the next one needs.
type leg struct {
	action action
	// tallies tells the leg to count the call in the statistics if it refuses it.
	tallies bool
	verbose bool
	// check has the keys whose limits the shard is to choose, and places is where
	// they are in the call. Its Keys are empty once the parts are known.
	check  Check
	places []int
	// earliestMs and latestMs bound the moment to charge for, unless they are zero.
	// Like every time here, they are by the shard's clock.
	earliestMs, latestMs int64

	selection
	// shared has the parts on shared counts. Other legs decide them, in the next round.
	shared  selection
	verdict limit.Decision
	charges []charge
	nowMs   int64
	term    uint64 // of the leader that made the charges

	// These stay on the calling node.
	shard   int
	err     error
	startMs int64 // the first nowMs
}

// A charge is what it takes to undo one part of a leg.
type charge struct {
	part    int
	receipt limit.Receipt
	// repeat is set if the part relies on an earlier charge with its token.
	repeat bool
}

// Validate implements Request.
func (g *leg) Validate() error {
	if len(g.check.Keys) != len(g.places) || len(g.places)+len(g.parts) == 0 || g.action >= actions {
		return errors.New("a leg needs an action, and keys or parts")
	}
	if g.earliestMs < 0 || g.earliestMs > g.latestMs {
		return errors.New("a leg's earliest moment is after its latest")
	}
	if len(g.places) > 0 {
		return g.check.Validate()
	}
	for i := range g.parts {
		if p := &g.parts[i]; hasLimit(p) {
			if err := p.Validate(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *leg) keys(yield func(engine.Key) bool) {
	if len(g.places) > 0 {
		g.check.keys(yield)
	} else {
		keysOf(g.parts, yield)
	}
}

func (g *leg) apply(in Scope, l *Limiter) error {
	if len(g.places) > 0 {
		if err := g.choose(in, l); err != nil {
			return err
		}
	}
	g.nowMs = in.Tx.UnixMilli()
	if g.action == takeBack {
		if err := g.takeBack(in, l); err != nil || g.parts[0].Force {
			return err
		}
	}
	for i := 0; g.latestMs != 0 && i < len(g.parts); i++ {
		g.parts[i].MinDelay = time.Duration(max(0, g.earliestMs-g.nowMs)) * time.Millisecond
		g.parts[i].Delay = time.Duration(max(0, g.latestMs-g.nowMs)) * time.Millisecond
	}
	if err := g.decide(in, l); err != nil {
		return err
	}
	if g.verbose {
		g.measure(in.Tx)
	}
	if g.tallies && !g.verdict.Allowed {
		binding := g.bind(new(limit.Decision), g.nowMs)
		in.Tx.Tally(binding.Key, binding.Algorithm, &g.verdict)
	}
	return nil
}

func (g *leg) choose(in Scope, l *Limiter) error {
	if err := g.check.gather(in, l, &g.shared); err != nil {
		return err
	}
	g.selection = g.check.chooser.selection
	for _, sources := range [][]source{g.sources, g.shared.sources} {
		for i := range sources {
			sources[i].place = g.places[sources[i].place]
		}
	}
	return nil
}

func (g *leg) decide(in Scope, l *Limiter) error {
	limited, banned, err := g.checkBans(in.Tx)
	if err != nil {
		return err
	}
	receipts := make([]limit.Receipt, len(limited))
	call := &g.parts[0]
	charging := len(limited) > 0 && !call.Peek && (call.Force || g.action == reserve && !banned)
	if !charging && len(limited) > 0 {
		err = peek(in.Tx, limited, &g.verdict)
	}
	// Parts that have just refused a peek refuse again, and start their lockouts.
	if err == nil && (charging || g.action == probe && len(limited) > 0 && !call.Peek && !banned && !g.verdict.Allowed) {
		err = in.Tx.Reserve(limited, receipts, &g.verdict)
	}
	if err != nil {
		return err
	}
	if g.takeDecisions(limited); banned || len(limited) == 0 {
		g.bind(&g.verdict, g.nowMs)
	}
	if charging && (g.verdict.Allowed || call.Force) {
		g.noteCharges(in, l, receipts)
	}
	return nil
}

// noteCharges takes the receipts of the parts that have limits.
func (g *leg) noteCharges(in Scope, l *Limiter, receipts []limit.Receipt) {
	g.term = in.Site.Term
	for i := range g.parts {
		p := &g.parts[i]
		if !hasLimit(p) {
			continue
		}
		c := charge{part: i, receipt: receipts[0]}
		receipts = receipts[1:]
		c.repeat = p.ID != "" && (c.receipt.LeaseCost > 0 || c.receipt.Token == "" && (p.Decision.Allowed || g.parts[0].Force) && (p.Cost > 0 || p.Deferred))
		if c.repeat || c.receipt.Token != "" {
			g.charges = append(g.charges, c)
			if p.ID != "" {
				id := chargeID(in.Tx.DB(), p)
				in.Tx.Then(func() { l.repeats.note(id, c.repeat) })
			}
		}
	}
}

var errNewLeader = errors.New("the shard has had a new leader since the charge")

func (g *leg) takeBack(in Scope, l *Limiter) (err error) {
	for _, c := range g.charges {
		p, receipts := &g.parts[c.part], []limit.Receipt{c.receipt}
		if p.ID != "" {
			if in.Site.Term != g.term { // only the old leader knew whether a repeat relies on it
				err = errNewLeader
				continue
			}
			receipts = l.repeats.withdraw(chargeID(in.Tx.DB(), p), c)
		}
		for _, receipt := range receipts {
			// A key that has been given another type has lost the charge anyway.
			if failed := in.Tx.TakeBack(p.Key, &p.Limit, receipt); !errors.Is(failed, engine.ErrWrongType) {
				err = cmp.Or(err, failed)
			}
		}
	}
	g.charges = nil
	return err
}

func (g *leg) arguments(c *codec) {
	number(c, &g.action)
	c.flag(&g.tallies)
	c.flag(&g.verbose)
	c.numbers(&g.earliestMs, &g.latestMs)
	list(c, &g.places, MaxKeys, func(place *int) { c.place(place, MaxKeys) })
	if len(g.places) > 0 {
		g.check.arguments(c)
	} else {
		g.state(c)
	}
}

func (g *leg) results(c *codec) {
	g.state(c)
	g.shared.fields(c)
	c.decision(&g.verdict)
	number(c, &g.nowMs)
}

// state lists the fields that travel both ways.
func (g *leg) state(c *codec) {
	g.fields(c)
	number(c, &g.term)
	list(c, &g.charges, len(g.parts), func(made *charge) {
		c.place(&made.part, len(g.parts))
		c.text(&made.receipt.Token)
		c.numbers(&made.receipt.LeaseEnd, &made.receipt.LeaseCost)
		c.flag(&made.repeat)
	})
}

// A tally counts a split call on the leader of the key that bound it.
type tally struct {
	key       engine.Key
	algorithm limit.Algorithm
	verdict   limit.Decision
}

// Validate implements Request.
func (t *tally) Validate() error {
	if t.algorithm >= limit.EndOfAlgorithms {
		return errors.New("a tally has no valid algorithm")
	}
	return nil
}

func (t *tally) keys(yield func(engine.Key) bool) { yield(t.key) }

func (t *tally) apply(in Scope, _ *Limiter) error {
	in.Tx.Tally(t.key, t.algorithm, &t.verdict)
	return nil
}

func (t *tally) arguments(c *codec) {
	c.key(&t.key)
	number(c, &t.algorithm)
	c.decision(&t.verdict)
}

func (*tally) results(*codec) {}
