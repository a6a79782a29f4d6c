package engine_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
)

// A world makes random calls, with every option, on an engine and on its model.
type world struct {
	*fixture
	rng    *rand.Rand
	tx     *engine.Tx
	keys   []string
	models map[string]*keyModel
	limits []limit.Limit
	zones  []limit.Zone
	scale  int64
	names  int // how many tokens and holders there are
}

var units = []string{"", "tokens", "microusd"}

func newWorld(t *testing.T, f *fixture, rng *rand.Rand) *world {
	w := &world{
		fixture: f, rng: rng, tx: f.NewTx(), keys: []string{"a", "b"}, names: 8,
		models: map[string]*keyModel{"a": newKeyModel(), "b": newKeyModel()},
		scale:  pick[int64](rng, 3, 10, 1000, limit.MaxAmount-1),
	}
	for _, name := range []string{"UTC", "Etc/UTC", "America/Havana", "Asia/Kathmandu"} {
		w.zones = append(w.zones, zone(t, name))
	}
	all := append(randomLimits(rng), limit.Limit{Algorithm: limit.Fixed, Calendar: limit.Calendar{Period: pick(rng, limit.Day, limit.Week, limit.Month, limit.Year)}})
	for _, i := range rng.Perm(len(all))[:pick(rng, 1, 2, 4, len(all))] {
		w.limits = append(w.limits, all[i])
	}
	shadow := pick(rng, w.limits...)
	shadow.Shadow = true
	w.limits = append(w.limits, shadow)
	for _, unit := range units[1:] {
		counted := pick(rng, w.limits...)
		counted.Unit = unit
		w.limits = append(w.limits, counted)
	}
	return w
}

func (w *world) name() string { return fmt.Sprint(w.rng.IntN(w.names)) }

// span returns a length of time of about the size of one of the windows.
func (w *world) span() time.Duration {
	window := pick(w.rng, w.limits...).Window
	if window == 0 {
		window = 24 * time.Hour
	}
	return time.Duration(1+w.rng.Int64N(min(2*window, limit.MaxWindow/8).Milliseconds())) * time.Millisecond
}

func (w *world) request(lim limit.Limit) limit.Request {
	r := randomRequest(w.rng, lim, w.scale)
	r.ID, r.Lockout = pick(w.rng, "", w.name(), w.name()), pick(w.rng, 0, 0, 0, 0, w.span())
	if r.ID != "" {
		r.TTL = pick(w.rng, 0, 0, w.span())
	}
	if r.Calendar.Period != 0 {
		r.Calendar.Zone, r.Calendar.At = pick(w.rng, w.zones...), pick[uint16](w.rng, 0, 0, 30, 1425)
	}
	if r.Calendar.Period == limit.Year {
		r.Calendar.Month = pick[uint8](w.rng, 0, 2, 12)
	}
	if r.Calendar.Period == limit.Week {
		r.Calendar.Day = pick[uint8](w.rng, 0, 3, 7)
	}
	if r.Calendar.Period >= limit.Month {
		r.Calendar.Day = pick[uint8](w.rng, 0, 2, 31)
	}
	// A bucket that is forced with no rate may take longer to drain than the model can wait.
	r.Force = !r.Peek && r.Max != 0 && w.rng.IntN(8) == 0
	if r.Cost == 0 && r.Max == 0 && r.Algorithm == limit.Bucket { // and so may one that is settled with none
		r.ID, r.TTL = "", 0
	}
	r.Deferred = r.Cost == 0 && r.Max != 0 && w.rng.IntN(2) == 0
	return r
}

func (w *world) parts() (parts []engine.Part) {
	force := w.rng.IntN(8) == 0
	for _, i := range w.rng.Perm(2 * len(w.limits))[:1+w.rng.IntN(min(4, 2*len(w.limits)))] {
		p := engine.Part{Key: engine.KeyOf([]byte(w.keys[i%len(w.keys)])), Request: w.request(w.limits[i/2])}
		if p.Peek, p.Force = !force && w.rng.IntN(16) == 0, force && len(parts) == 0; force {
			p.Max = cmp.Or(p.Max, w.scale)
		}
		if !slices.ContainsFunc(parts, func(q engine.Part) bool { return q.Key.Equal(p.Key) && q.SameCount(&p.Limit) }) {
			parts = append(parts, p)
		}
	}
	return parts
}

func (w *world) claim() limit.Claim {
	r := randomRequest(w.rng, limit.Limit{}, w.scale)
	return limit.Claim{Max: r.Max, Cost: r.Cost, TTL: w.span(), Holder: w.name()}
}

func (w *world) settlement() limit.Settlement {
	return limit.Settlement{Token: w.name(), Unit: pick(w.rng, "", pick(w.rng, units...)), Cost: pick(w.rng, 0, 0, 1, w.rng.Int64N(w.scale/3+1), w.rng.Int64N(w.scale+1))}
}

// same is require.Equal, but quick where it holds.
func same[T comparable](t testing.TB, want, got T, err error, call any) { //nolint:thelper // Helper is too slow for this
	if err != nil || want != got {
		require.NoError(t, err)
		require.Equal(t, want, got, "%+v", call)
	}
}

func (w *world) decide(key string, r limit.Request) limit.Decision {
	d, err := w.Ask(key, r)
	same(w.t, w.models[key].ask(w.nowMs(), r), d, err, r)
	return d
}

// decideAndProbe also tries what the decision promises, with no help from the model.
func (w *world) decideAndProbe(key string, r limit.Request) {
	d := w.decide(key, r)
	if !r.Shadow && !d.Banned {
		require.True(w.t, w.peek(key, r.Limit, d.Remaining), "what remains passes")
		require.False(w.t, w.peek(key, r.Limit, d.Remaining+1), "and no more")
	}
	peeksAtRate := r.Peek && r.Algorithm == limit.Bucket // its wait is that of the call, which raises the rate
	if !r.Force && !peeksAtRate && d.RetryAfterMs > 0 && d.RetryAfterMs < limit.MaxWindow.Milliseconds()/8 && w.rng.IntN(4) == 0 {
		early := r
		early.Peek = true
		w.advanceMs(d.RetryAfterMs - 1)
		require.False(w.t, w.decide(key, early).Allowed, "a retry 1 ms early is refused")
		w.advanceMs(1)
		require.True(w.t, w.decide(key, r).Allowed, "a retry on time passes")
	}
}

func (w *world) group(parts []engine.Part) {
	var models []partModel
	for _, p := range parts {
		models = append(models, partModel{w.models[string(p.Key.Name())], p.Request})
	}
	want := decideAll(w.nowMs(), models)
	verdict, err := w.DecideAll(parts)
	for i, p := range parts {
		same(w.t, want[1+i], p.Decision, err, p.Request)
	}
	same(w.t, want[0], verdict, err, parts)
}

func (w *world) acquire(key string, c limit.Claim) {
	d, err := w.Acquire(key, c)
	same(w.t, w.models[key].acquire(w.nowMs(), c), d, err, c)
}

func (w *world) release(key, holder string) {
	released, err := w.Release(key, holder)
	same(w.t, w.models[key].release(w.nowMs(), holder), released, err, holder)
}

func (w *world) settle(key string, s limit.Settlement) {
	settled, err := w.Settle(key, s)
	same(w.t, w.models[key].settle(w.nowMs(), s), settled, err, s)
}

func (w *world) costs() (costs []limit.Cost) {
	for _, i := range w.rng.Perm(len(units))[:w.rng.IntN(len(units)+1)] {
		costs = append(costs, limit.Cost{Unit: units[i], Amount: w.settlement().Cost})
	}
	return costs
}

// administer makes one of the calls that only a Tx has.
func (w *world) administer(key string) {
	m, now := w.models[key], w.nowMs()
	var want, got bool
	err := w.Use(key, func(tx *engine.Tx, k engine.Key) (err error) {
		switch n := w.rng.IntN(16); {
		case n < 9:
			id, costs := w.name(), w.costs()
			want = m.finish(now, id, costs)
			got, err = tx.Finish(k, id, costs)
		case n < 13:
			err = w.assign(tx, k, &m.assignment)
		case n < 15:
			want = m.unban(now)
			got, err = tx.Unban(k)
		default:
			want, w.models[key] = m.freeAt(now) > now, newKeyModel()
			w.models[key].assignment = m.assignment
			got, err = tx.Reset(k)
		}
		return err
	})
	same(w.t, want, got, err, key)
}

func (w *world) step() {
	switch key, n := pick(w.rng, w.keys...), w.rng.IntN(116); {
	case n >= 100:
		w.administer(key)
	case n < 45:
		w.decideAndProbe(key, w.request(pick(w.rng, w.limits...)))
	case n < 60:
		w.group(w.parts())
	case n < 80:
		w.settle(key, w.settlement())
	case n < 84:
		c := w.claim()
		w.decide(key, limit.Request{Limit: limit.Limit{Algorithm: limit.Lease, Max: c.Max, Window: c.TTL}, ID: c.Holder, Cost: c.Cost, Peek: n == 80})
	case n < 92:
		w.acquire(key, w.claim())
	case n < 97:
		w.release(key, w.name())
	case n < 99:
		length := pick(w.rng, w.span(), w.span(), w.span(), limit.Forever)
		require.NoError(w.t, w.Ban(key, length))
		if w.models[key].bannedUntil = endOfTime; length != limit.Forever {
			w.models[key].bannedUntil = w.nowMs() + length.Milliseconds()
		}
	default:
		require.NoError(w.t, w.Reset(key))
		w.models[key] = newKeyModel()
	}
}

// requireLifetimes checks that each key lasts as long as anything in it counts.
func (w *world) requireLifetimes() {
	for key, m := range w.models {
		w.requireAssignment(key)
		want := max(m.freeAt(w.nowMs()), m.assignment.end(w.nowMs()))
		if want == endOfTime {
			want = engine.Never
		}
		same(w.t, want-w.nowMs(), w.ttl(key), nil, key)
	}
}

// failAnAttempt makes calls that the model never hears of, and takes them back.
func (w *world) failAnAttempt() {
	seen := func() string { return fmt.Sprint(w.stats().Decisions, w.tx.Top(10, false), w.tx.Top(10, true)) }
	before := seen()
	require.NoError(w.t, w.tx.Attempt(engine.AllLocks, func() bool {
		for range 1 + w.rng.IntN(40) {
			require.NoError(w.t, w.unmodelledCall(engine.KeyOf([]byte(pick(w.rng, w.keys...)))))
		}
		return false
	}))
	require.Equal(w.t, before, seen())
}

func (w *world) unmodelledCall(k engine.Key) (err error) {
	var d limit.Decision
	switch n := w.rng.IntN(48); {
	case n == 40:
		_, err = w.tx.Reset(k)
	case n == 41:
		_, err = w.tx.Unban(k)
	case n == 42 || n == 43:
		err = w.assign(w.tx, k, new(assignmentModel))
	case n > 43:
		_, err = w.tx.Finish(k, w.name(), w.costs())
	case n < 16:
		err = w.tx.Decide(k, new(w.request(pick(w.rng, w.limits...))), &d)
	case n < 20:
		err = w.tx.DecideAll(w.parts(), &d)
	case n < 28:
		_, err = w.tx.Settle(k, w.settlement())
	case n < 33:
		err = w.tx.Acquire(k, new(w.claim()), &d)
	case n < 37:
		_, err = w.tx.Release(k, w.name())
	case n < 38:
		err = w.tx.DecideUnder(k, nil, &limit.Request{Cost: 1}, &d)
	case n < 39:
		err = w.tx.Ban(k, w.span())
	default:
		w.tx.Delete(k)
	}
	return err
}

// replicate has the world go on with a copy of its engine now and then, as after
// a restart or a failover. Call the result after each step.
func (w *world) replicate() func() {
	feed, follower := w.Lead(), w.follower()
	return func() {
		if w.rng.IntN(8) > 0 {
			return
		}
		if w.rng.IntN(20) == 0 {
			feed.Repeat(1 << 30)
		}
		if follower.apply(nextChanges(feed)); w.rng.IntN(12) == 0 {
			w.Follow()
			w.fixture, follower = follower, w.fixture
			feed, w.tx = w.Lead(), w.NewTx()
		}
	}
}

func TestEveryOptionMatchesTheModel(t *testing.T) {
	eachSeed(t, 80, func(t *testing.T, f *fixture, rng *rand.Rand) {
		w := newWorld(t, f, rng)
		replicate := w.replicate()
		for range 400 {
			w.advanceMs(pick(rng, 0, 0, 0, 0, 1, 1, w.span().Milliseconds()/32))
			if replicate(); rng.IntN(100) == 0 {
				w.clock.Advance(pick(rng, limit.TokenGrace/2, limit.TokenGrace))
			}
			if w.step(); rng.IntN(25) == 0 {
				w.failAnAttempt()
			}
			w.requireLifetimes()
		}
	})
}

// One key swells to thousands of tokens or leases, beside a long log, and drains again.
func TestCrowdedKeysMatchTheModel(t *testing.T) {
	for name, kind := range map[string]limit.Limit{
		"sliding": kinds["sliding"], "fixed": kinds["fixed"], "counter": kinds["counter"], "bucket": kinds["bucket"], "leases": {},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, newFixture(t), rand.New(rand.NewPCG(uint64(kind.Algorithm), 0)))
			lim := per(kind, limit.MaxAmount/4, 4*time.Second)
			w.keys, w.names, w.scale = w.keys[:1], 12_000, lim.Max/1500
			if lim.Algorithm = cmp.Or(lim.Algorithm, limit.Sliding); lim.Algorithm == limit.Bucket {
				lim.Max, lim.Burst = lim.Max/4, lim.Max
			}
			w.limits = []limit.Limit{lim, {Algorithm: limit.Sliding, Window: time.Second}}
			var tokens []string
			replicate := w.replicate()
			for step := range 4400 {
				replicate()
				w.advanceMs(w.rng.Int64N(2))
				if step > 3800 && step%100 == 0 {
					w.advanceMs(w.rng.Int64N(3000))
				}
				cost := 1 + w.rng.Int64N(w.scale)
				if step > 100 && w.rng.IntN(50) == 0 {
					cost = lim.Max - w.rng.Int64N(w.scale*int64(1+step/20)) // has to wait for most of the others
				}
				switch n := w.rng.IntN(100); {
				case n == 0:
					w.failAnAttempt()
				case kind.Algorithm == 0 && n < 15:
					w.release("a", w.name())
				case kind.Algorithm == 0:
					w.acquire("a", limit.Claim{Max: lim.Max, Cost: cost, TTL: lim.Window + w.span(), Holder: w.name()})
				case n < 30 && len(tokens) > 0:
					s := w.settlement()
					s.Token = pick(w.rng, pick(w.rng, tokens...), tokens[max(0, len(tokens)-1-w.rng.IntN(20))])
					w.settle("a", s)
				default:
					r := limit.Request{Limit: lim, Cost: pick(w.rng, 1, cost, cost), Peek: cost > w.scale, ID: pick(w.rng, "", w.name(), w.name(), w.name())}
					if r.ID != "" {
						tokens, r.TTL = append(tokens, r.ID), pick(w.rng, 0, w.span())
					}
					w.decide("a", r)
				}
			}
			w.requireLifetimes()
		})
	}
}

// The engine is charged estimates and refunds the excess later. A limiter that was
// charged the true costs in the first place must have room for all that it admits.
//
// A window that opens at its first call is left out. A call that costs nothing opens
// none, so there the two limiters have different windows.
func TestRefundsMintNoAllowance(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, f *fixture, rng *rand.Rand) {
		kind := kinds[pick(rng, "sliding", "aligned", "counter", "bucket", "bucket")]
		lim := per(kind, pick[int64](rng, 7, 1000, limit.MaxAmount), pick(rng, 7*time.Millisecond, time.Second, 24*time.Hour))
		truth := newModel(lim)
		var owed []limit.Settlement
		for step := range 400 {
			f.advanceMs(randomWait(rng, lim))
			if i := rng.IntN(8); i < len(owed) {
				_, err := f.Settle("key", owed[i])
				require.NoError(t, err)
				if rng.IntN(4) > 0 { // or else it is sent again, perhaps in a later window
					owed = slices.Delete(owed, i, i+1)
				}
				continue
			}
			r := limit.Request{Limit: lim, Cost: 1 + rng.Int64N(lim.Max/2), ID: pick(rng, "", fmt.Sprint(step), fmt.Sprint(step))}
			d, err := f.Ask("key", r)
			require.NoError(t, err)
			if !d.Allowed {
				continue
			}
			if r.ID != "" {
				r.Cost = pick(rng, 0, rng.Int64N(r.Cost))
				owed = append(owed, limit.Settlement{Token: r.ID, Cost: r.Cost})
			}
			want := truth.decide(f.nowMs(), r)
			require.True(t, want.Allowed, "step %d", step)
			require.LessOrEqual(t, d.Remaining, want.Remaining, "step %d", step)
		}
	})
}

// Whenever a cost is settled, and however wrong its estimate, the limit feels all of it.
// Here every charge is followed by a look at how much it changed what is used.
func TestWhatIsChargedInTheEndCoversTheTrueCosts(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, f *fixture, rng *rand.Rand) {
		lim := per(pick(rng, randomLimits(rng)...), 1000, pick(rng, 7*time.Millisecond, time.Second, time.Minute))
		used := func() int64 { return slices.Max(append(f.used("key"), 0)) }
		type call struct{ at, charged int64 }
		calls := make(map[string]*call)
		for step := range 300 {
			f.advanceMs(randomWait(rng, lim))
			token, before := fmt.Sprint(step-rng.IntN(12)), used()
			c := calls[token]
			if c == nil {
				r := limit.Request{Limit: lim, Cost: 1 + rng.Int64N(300), ID: token, Force: rng.IntN(3) == 0}
				d, err := f.Ask("key", r)
				require.NoError(t, err)
				if d.Allowed || r.Force {
					calls[token] = &call{f.nowMs(), used() - before}
					require.Equal(t, r.Cost, calls[token].charged)
				}
				continue
			}
			require.Less(t, f.nowMs()-c.at, limit.TokenGrace.Milliseconds())
			s := limit.Settlement{Token: token, Cost: pick(rng, 0, rng.Int64N(300), rng.Int64N(3000))}
			_, err := f.Settle("key", s)
			require.NoError(t, err)
			after := used()
			c.charged += after - before
			require.GreaterOrEqual(t, c.charged, s.Cost, "step %d", step)

			_, err = f.Settle("key", s)
			require.NoError(t, err)
			require.Equal(t, after, used(), "settling twice charges once")
		}
	})
}

func TestSettlingFarPastTheLimitNeverWrapsAround(t *testing.T) {
	for name, kind := range kinds {
		f, lim := newFixture(t), per(kind, 20_000, time.Hour)
		for i := range lim.Max / 2 {
			_, err := f.Ask("key", limit.Request{Limit: lim, Cost: 1, ID: fmt.Sprint(i)})
			require.NoError(t, err)
		}
		var err error
		for i := range lim.Max / 2 {
			_, err = f.Settle("key", limit.Settlement{Token: fmt.Sprint(i), Cost: limit.MaxAmount})
		}
		require.ErrorContains(t, err, "10^18", name)
		d := f.charge("key", per(lim, limit.MaxAmount, lim.Window))
		require.False(t, d.Allowed, name)
		require.Positive(t, d.RetryAfterMs, name)
	}
}

func TestAWallClockThatStepsBackMovesNoEnd(t *testing.T) {
	f, lim := newFixture(t), per(kinds["sliding"], 1, time.Second)
	lim.Lockout = time.Minute
	claim := limit.Claim{Max: 1, Cost: 1, TTL: time.Minute, Holder: "first"}
	calls := func() []limit.Decision {
		leased, err := f.Acquire("leased", claim)
		require.NoError(t, err)
		return []limit.Decision{f.charge("locked", lim), f.charge("banned", lim), leased}
	}
	require.NoError(t, f.Ban("banned", time.Minute))
	require.NoError(t, f.Ban("for good", limit.Forever))
	calls()
	claim.Holder = "second"
	calls()

	f.clock.StepWall(-time.Hour)
	f.clock.Advance(time.Second)
	believedMs := f.nowMs() + time.Hour.Milliseconds()
	for _, d := range calls() {
		require.Equal(t, []int64{59_000, believedMs + 59_000}, []int64{d.RetryAfterMs, d.ResetAtMs})
	}
	require.Equal(t, int64(endOfTime), f.charge("for good", lim).ResetAtMs)
	f.clock.Advance(59 * time.Second)
	for _, d := range calls() {
		require.True(t, d.Allowed)
	}
}
