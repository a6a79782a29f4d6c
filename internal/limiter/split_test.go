package limiter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/rules"
)

// sharded is a keyspace of several engines on one clock, whose jobs all travel.
type sharded struct {
	*Limiter
	t       *testing.T
	clock   enginetest.Clock
	sites   []*keyspace.Site
	handler keyspace.Handler
	rounds  int
	// fail has the errors of the shards that are down. One that is uncertain runs its jobs.
	fail map[int]error
	// after has what happens once, after the round with that number.
	after map[int]func()
}

var (
	errDown = &keyspace.Failure{Code: "CLUSTERDOWN", Text: "down", Outcome: keyspace.ErrUnavailable}
	errLost = &keyspace.Failure{Code: "UNCERTAIN", Text: "lost", Outcome: keyspace.ErrUncertain}
)

// newSharded returns some shards. Of three, b is on the first, c on the second and a on the third.
func newSharded(t *testing.T, shards int, text string) *sharded {
	t.Helper()
	parsed, err := rules.Parse([]byte("[rules]\n" + text))
	require.NoError(t, err)
	s := &sharded{t: t, fail: map[int]error{}, after: map[int]func(){}}
	for i := range shards {
		e := engine.New(engine.Options{Clock: &s.clock})
		t.Cleanup(e.Close)
		s.sites = append(s.sites, &keyspace.Site{Engine: e, Tx: e.NewTx(), Shard: i, Shards: shards})
	}
	s.Limiter = New(shardedKeys{s: s}, func() *rules.Rules { return parsed })
	return s
}

type shardedKeys struct {
	keyspace.Keyspace // only the methods below are called
	s                 *sharded
}

func (k shardedKeys) Shards() (int, error) { return len(k.s.sites), nil }

func (k shardedKeys) Handle(_ keyspace.Kind, newHandler func() keyspace.Handler) {
	k.s.handler = newHandler()
}

func (k shardedKeys) Do(tasks []keyspace.Task, _ *budget.Claim) {
	s := k.s
	for i, task := range tasks {
		if tasks[i].Err = s.fail[task.Shard]; tasks[i].Err == error(errDown) { //nolint:errorlint // it is the test's own
			continue
		}
		received, err := s.handler.Decode(task.Job.AppendRequest(nil), nil)
		require.NoError(s.t, err)
		if received.Run(s.sites[task.Shard]); tasks[i].Err == nil {
			require.NoError(s.t, task.Job.ReadResponse(received.AppendResponse(nil)))
		}
	}
	s.rounds++
	if then := s.after[s.rounds]; then != nil {
		then()
	}
}

// parse reads the keys, a bar, and the options of a check.
func parse(t *testing.T, line string) *Check {
	t.Helper()
	keys, options, _ := strings.Cut(line, "|")
	r := checkOf(limit.Request{}, strings.Fields(keys)...)
	var words [][]byte
	for word := range strings.FieldsSeq(options) {
		words = append(words, []byte(word))
	}
	require.NoError(t, r.Call.ParseCheck(words))
	return r
}

func (s *sharded) check(line string) limit.Decision {
	s.t.Helper()
	r := parse(s.t, line)
	require.NoError(s.t, s.Do(r), line)
	return r.Verdict
}

// send makes one and the same call each time.
func (s *sharded) send() error { return s.Do(parse(s.t, "a b | ID t")) }

func (s *sharded) remaining(key string) int64 { return s.check(key + "| PEEK ID peek").Remaining }

func (s *sharded) outcomes() (all engine.Outcomes) {
	var stats engine.Stats
	s.AddStats(&stats)
	for _, site := range s.sites {
		site.Tx.AddStats(&stats)
	}
	for _, outcomes := range &stats.Decisions {
		all.Add(outcomes)
	}
	return all
}

const threeKeys = "a = 'sliding 5 1m lockout 1h'\nb = 'fixed 1 1m'\nc = 'bucket 5 1h'\n"

func TestAnAdmittedCallTakesOneRoundAndARefusedOneLeavesNothing(t *testing.T) {
	s := newSharded(t, 3, threeKeys)
	assert.True(t, s.check("a b c").Allowed)
	assert.Equal(t, 1, s.rounds)
	assert.Equal(t, int64(60_000), s.check("a b c").RetryAfterMs)
	assert.Equal(t, int64(4), s.remaining("a"))
	assert.Equal(t, int64(4), s.remaining("c"))
	assert.Equal(t, engine.Outcomes{Admitted: 1, Refused: 1}, s.outcomes())
	assert.Equal(t, []engine.KeyCount{{Key: "b", Count: 1}}, s.sites[0].Tx.Top(10, false))
}

func TestAFloodOfRefusalsChargesNoCompanionKey(t *testing.T) {
	s := newSharded(t, 3, threeKeys)
	s.check("b")
	s.check("a | COST 4")
	// Another caller meets the first charge before it is taken back, and is locked out only till then.
	s.after[s.rounds+1] = func() { assert.False(t, s.check("a").Allowed) }
	assert.False(t, s.check("a b").Allowed)
	assert.Equal(t, int64(1), s.remaining("a"))
	for range 20 {
		before := s.rounds
		s.after[before+1] = func() { assert.Equal(t, int64(1), s.remaining("a")) }
		assert.False(t, s.check("a b").Allowed)
		assert.Equal(t, before+2, s.rounds, "one round, and the peek")
	}
	s.clock.Advance(time.Minute)
	assert.True(t, s.check("a b").Allowed, "a suspect that has room again")
	assert.Equal(t, engine.Outcomes{Admitted: 3, Refused: 22}, s.outcomes())
}

func TestFailuresKeepTheirMeanings(t *testing.T) {
	for name, c := range map[string]struct {
		happens func(*sharded)
		want    error
		left    int64
	}{
		"a shard is down":    {func(s *sharded) { s.fail[0] = errDown }, keyspace.ErrUnavailable, 5},
		"a commit is lost":   {func(s *sharded) { s.fail[0] = errLost }, keyspace.ErrUncertain, 5},
		"so is the other":    {func(s *sharded) { s.fail[0], s.after[1] = errDown, func() { s.fail[2] = errDown } }, keyspace.ErrUncertain, 4},
		"it has a new term":  {func(s *sharded) { s.fail[0], s.after[1] = errDown, func() { s.sites[2].Term++ } }, keyspace.ErrUncertain, 4},
		"a key has no limit": {func(s *sharded) { s.rules = newSharded(t, 1, "a = '5/minute'").rules }, rules.ErrNoRule, 5},
	} {
		s := newSharded(t, 3, threeKeys)
		c.happens(s)
		assert.ErrorIs(t, s.send(), c.want, name)
		clear(s.fail)
		assert.Equal(t, c.left, s.remaining("a"), name)
		assert.Zero(t, s.outcomes(), name)
	}
}

func TestARefusalStandsWhileAnotherShardIsDown(t *testing.T) {
	s := newSharded(t, 3, threeKeys)
	s.check("b")
	s.fail[2] = errDown
	assert.False(t, s.check("a b c").Allowed)
	assert.Equal(t, int64(5), s.remaining("c"))
}

func TestAFinishOnOnlySomeShardsIsUncertain(t *testing.T) {
	s := newSharded(t, 3, threeKeys)
	s.check("a c | ID t")
	finish := &Finish{Keys: []engine.Key{key("a"), key("c")}, Token: "t", Costs: []limit.Cost{{Amount: 3}}}
	s.fail[1] = errDown
	assert.ErrorIs(t, s.Do(finish), keyspace.ErrUncertain)
	clear(s.fail)
	require.NoError(t, s.Do(finish))
	assert.Equal(t, 2, finish.Known)
	assert.Equal(t, []int64{2, 2}, []int64{s.remaining("a"), s.remaining("c")})
}

func TestAResentTokenIsNotRefunded(t *testing.T) {
	for _, limits := range []string{"a = 'sliding 5 1m'\n", "a = 'lease 5 1m'\n"} {
		const b = "b = 'fixed 1 1s'"
		s := newSharded(t, 3, limits+b)
		s.check("a b | ID t")
		s.clock.Advance(time.Second)
		s.check("b")
		assert.False(t, s.check("a b | ID t").Allowed)
		assert.Equal(t, int64(4), s.remaining("a"), "the charge of the call that was admitted stays")

		// The call is sent again while its first try waits for a shard.
		s = newSharded(t, 3, limits+b)
		s.fail[0], s.after[1] = errDown, func() {
			clear(s.fail)
			assert.True(t, s.check("a b | ID t").Allowed)
		}
		require.Error(t, s.send())
		assert.Equal(t, int64(4), s.remaining("a"), "the second try relies on the charge of the first")

		s = newSharded(t, 3, limits+b)
		s.fail[0], s.after[1] = errDown, func() { assert.Error(t, s.send()) }
		require.Error(t, s.send())
		assert.Equal(t, int64(5), s.remaining("a"), "both tries failed")
	}
}

func TestADelayedCallFollowsALegThatLostItsPlace(t *testing.T) {
	s := newSharded(t, 3, "a = 'sliding 1 1s'\nb = 'sliding 1 3s'")
	s.check("b")
	// Once the early charge on a is taken back, others queue there past b's moment.
	s.after[s.rounds+2] = func() {
		for range 5 {
			s.check("a | DELAY 1m")
		}
	}
	d := s.check("a b | DELAY 1m")
	require.True(t, d.Allowed)
	require.Equal(t, int64(5000), d.RetryAfterMs, "the first moment that both have free")
	assert.Equal(t, d.RetryAfterMs+1000, s.check("a | DELAY 1m").RetryAfterMs)
	assert.Equal(t, d.RetryAfterMs+3000, s.check("b | DELAY 1m").RetryAfterMs)
}

func TestADelayedCallThatIsAlwaysOvertakenIsRefusedAndLeavesNothing(t *testing.T) {
	s := newSharded(t, 3, "a = 'sliding 1 1s'\nb = 'sliding 1 1s'\nc = 'fixed 5 1m'")
	s.check("b")
	queued := int64(0)
	var overtake func()
	overtake = func() {
		for range 2 {
			require.True(t, s.check("a | DELAY 1h").Allowed)
			require.True(t, s.check("b | DELAY 1h").Allowed)
			queued++
		}
		s.after[s.rounds+1] = overtake
	}
	s.after[s.rounds+1] = overtake
	d := s.check("a b c | DELAY 1h")
	clear(s.after)
	assert.False(t, d.Allowed)
	assert.Positive(t, d.RetryAfterMs)
	assert.Equal(t, int64(1), s.outcomes().Refused)

	var used []int64
	after := parse(t, "a b c | PEEK VERBOSE")
	require.NoError(t, s.Do(after))
	for _, l := range after.Limits {
		used = append(used, l.Used)
	}
	assert.Equal(t, []int64{queued, queued + 1, 0}, used)
}

// With one caller, several shards must say just what one engine says.
func TestShardsDecideAsOneEngineDoes(t *testing.T) {
	const text = `
		a = ["sliding 6 10s", "sliding 40 10s of tokens"]
		b = ["fixed 4 5s lockout 7s", "sliding 2 9s shadow"]
		c = ["bucket 1 2s burst 5", "lease 4 6s"]
		d = "unlimited"
		e = "counter 9 8s"
		"s:*" = ["sliding 7 6s shared", "fixed 5 4s"]
		"t:*" = "sliding 50 6s of tokens shared"`
	names := []string{"a", "b", "c", "d", "e", "s:1", "s:2", "t:1", "t:2"}
	options := []string{"", "", "", "PEEK", "FORCE", "COST 2", "COST tokens 15", "DELAY 4s"}
	for seed := range uint64(12) {
		one, many, rng := newSharded(t, 1, text), newSharded(t, 5, text), rand.New(rand.NewPCG(seed, 0))
		for step := range 150 {
			keys := make([]string, 1+rng.IntN(4))
			for i := range keys {
				keys[i] = names[rng.IntN(len(names))]
			}
			line := fmt.Sprint(strings.Join(keys, " "), "| VERBOSE ID t", step, " ", options[rng.IntN(len(options))])
			want, got := parse(t, line), parse(t, line)
			require.NoError(t, one.Do(want))
			require.NoError(t, many.Do(got))
			require.Equal(t, want.Verdict.Allowed, got.Verdict.Allowed, "seed %d: %s", seed, line)
			// A refused call with a delay may learn more from limits that it has to queue on.
			if want.Call.Delay == 0 || want.Verdict.Allowed {
				require.Equal(t, want.Verdict, got.Verdict, "seed %d: %s", seed, line)
				require.Equal(t, want.Limits, got.Limits, "seed %d: %s", seed, line)
			}
			pause, dice, cost := time.Duration(rng.IntN(900))*time.Millisecond, rng.IntN(20), rng.Int64N(30)
			var known []int
			for _, s := range []*sharded{one, many} {
				finish := &Finish{Keys: slices.Collect(want.keys), Token: want.Call.ID, Costs: []limit.Cost{{Unit: "tokens", Amount: cost}}}
				switch {
				case dice < 8:
					require.NoError(t, s.Do(finish))
				case dice == 8:
					require.NoError(t, s.sites[shardOf([]byte(keys[0]), len(s.sites))].Engine.Ban(keys[0], 2*time.Second))
				}
				known = append(known, finish.Known)
				s.clock.Advance(pause)
			}
			require.Equal(t, known[0], known[1], "seed %d: %s", seed, line)
		}
		assert.Equal(t, one.outcomes(), many.outcomes())
		for i, rule := range one.Rules().All() {
			assert.Equal(t, rule.Outcomes().Admitted, many.Rules().All()[i].Outcomes().Admitted, rule.Pattern)
		}
	}
}
