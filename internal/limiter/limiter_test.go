package limiter

import (
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/engine/limit"
	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
	"rlserver/rules"
)

// remote is a keyspace whose jobs all travel, as those of a follower do.
type remote struct {
	*keyspace.Local
	handler keyspace.Handler
}

func (r *remote) Handle(_ keyspace.Kind, newHandler func() keyspace.Handler) {
	r.handler = newHandler()
}

func (r *remote) Do(tasks []keyspace.Task, _ *budget.Claim) {
	for i, task := range tasks {
		received, err := r.handler.Decode(task.Job.AppendRequest(nil), nil)
		if err == nil {
			received.Run(r.NewSite())
			err = task.Job.ReadResponse(received.AppendResponse(nil))
		}
		tasks[i].Err = err
	}
}

func newRemote(tb testing.TB) (*Limiter, *remote) {
	tb.Helper()
	e := engine.New(engine.Options{Clock: new(enginetest.Clock)})
	tb.Cleanup(e.Close)
	parsed, err := rules.Parse([]byte("[rules]\n'login:*' = 'sliding 5 1m'"))
	require.NoError(tb, err)
	keys := &remote{Local: keyspace.NewLocal(e, nil, nil)}
	return New(keys, func() *rules.Rules { return parsed }), keys
}

func key(name string) engine.Key { return engine.KeyOf([]byte(name)) }

func checkOf(call limit.Request, keys ...string) *Check {
	r := &Check{Call: limit.Call{Request: call}}
	for _, name := range keys {
		r.Keys = append(r.Keys, Subject{Key: key(name)})
	}
	return r
}

func TestRequestsAndErrorsSurviveTheWayToAnotherNode(t *testing.T) {
	l, _ := newRemote(t)
	check := checkOf(limit.Request{Cost: 4, ID: "\xff"}, "login:ada")
	require.NoError(t, l.Do(check))
	assert.Equal(t, int64(1), check.Verdict.Remaining)

	settle := &Settle{Key: key("login:ada"), Settlement: limit.Settlement{Token: "\xff", Cost: 2}}
	require.NoError(t, l.Do(settle))
	assert.True(t, settle.Settled)

	sliding := limit.Limit{Algorithm: limit.Sliding, Max: 5, Window: time.Minute}
	group := &Group{Parts: []engine.Part{
		{Key: key("other"), Request: limit.Request{Limit: sliding, Cost: 1}},
		{Key: key("login:ada"), Request: limit.Request{Limit: sliding, Cost: 4}},
	}}
	require.NoError(t, l.Do(group))
	assert.True(t, group.Parts[0].Decision.Allowed)
	assert.Equal(t, limit.Decision{Limit: 5, Remaining: 3, RetryAfterMs: 60_000, ResetAtMs: enginetest.Start.UnixMilli() + 60_000}, group.Verdict)

	assert.ErrorIs(t, l.Do(checkOf(limit.Request{}, "unknown")), rules.ErrNoRule)
	assert.ErrorContains(t, l.Do(&Group{Parts: []engine.Part{group.Parts[0], group.Parts[0]}}), "are one count")
	assert.ErrorContains(t, l.Do(checkOf(limit.Request{Cost: -1}, "login:ada")), "invalid cost")
}

func TestAKeyIsLookedAfterFromAnotherNode(t *testing.T) {
	s, k := newSharded(t, 3, "a = '1/minute'\n[plans]\npro = ['fixed 5 1m keep 1h', 'lease 2 1h']"), key("a")
	override := limit.Limit{Algorithm: limit.Bucket, Max: 9, Window: time.Hour}
	require.NoError(t, s.Do(&Assign{Key: k, Plan: "PRO", For: time.Hour}))
	require.NoError(t, s.Do(&Override{Key: k, Limit: override}))
	assert.ErrorIs(t, s.Do(&Assign{Key: k, Plan: "gold"}), ErrNoPlan)
	s.check("a | ID first")
	s.clock.Advance(time.Minute)
	s.check("a | ID second")
	require.NoError(t, s.sites[2].Engine.Ban("a", time.Minute))

	inspect := &Inspect{Key: k}
	require.NoError(t, s.Do(inspect))
	require.NoError(t, s.sites[2].Engine.Use("a", func(tx *engine.Tx, k engine.Key) error {
		want, err := tx.Report(k)
		assert.Equal(t, want, inspect.Report)
		return err
	}))
	assert.Equal(t, "pro", string(inspect.Report.Plan))
	assert.Len(t, inspect.Report.Closed, 1)

	unban, reset := &Unban{Key: k}, &Reset{Key: k}
	require.NoError(t, s.Do(unban))
	require.NoError(t, s.Do(reset))
	assert.True(t, unban.Had && reset.Had)
	require.NoError(t, s.Do(&Override{Key: k, None: true}))
	require.NoError(t, s.Do(&Assign{Key: k}))
	assert.Equal(t, int64(1), s.remaining("a"))
}

// A field that is added to one of these types, and not to the codec, fails here.
func TestEveryFieldTravels(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 50 {
		request, _ := quick.Value(reflect.TypeFor[limit.Request](), random)
		decision, _ := quick.Value(reflect.TypeFor[limit.Decision](), random)
		sent := &Group{Parts: []engine.Part{{Key: key("k"), Request: request.Interface().(limit.Request), Decision: decision.Interface().(limit.Decision)}}}
		var out codec
		sent.arguments(&out)
		sent.results(&out)
		in, got := codec{reading: true, in: wire.NewReader(out.out)}, new(Group)
		got.arguments(&in)
		got.results(&in)
		require.NoError(t, in.in.Err())
		require.Equal(t, sent, got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add((&job{request: checkOf(limit.Request{Cost: 1}, "login:ada")}).AppendRequest(nil))
	f.Add((&job{request: &Group{Parts: []engine.Part{{Request: limit.Request{Limit: limit.Limit{Algorithm: limit.Bucket, Window: time.Second}}}}}}).AppendRequest(nil))
	part := engine.Part{Key: key("k"), Request: limit.Request{Limit: limit.Limit{Algorithm: limit.Sliding, Max: 1, Window: time.Second}, Cost: 1, ID: "t"}}
	for _, r := range []Request{
		&Finish{Keys: []engine.Key{part.Key}, Token: "t", Costs: []limit.Cost{{Unit: "tokens"}}},
		&Override{Key: part.Key, Limit: part.Limit},
		&Mixed{Parts: []MixedPart{hourly("k", 1, 1), {Key: part.Key, Limit: part.Limit, Charging: Refund}}},
		&mixedLeg{step: lookAndReserve, parts: mixedParts{hourly("k", 1, 1)}},
		&leg{action: reserve, places: []int{1}, check: *checkOf(limit.Request{Cost: 1}, "login:ada")},
		&leg{action: takeBack, selection: selection{parts: []engine.Part{part}, sources: []source{{}}}, charges: []charge{{repeat: true}}},
	} {
		f.Add((&job{request: r}).AppendRequest(nil))
	}
	_, keys := newRemote(f)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if received, err := keys.handler.Decode(encoded, nil); err == nil {
			received.Run(keys.NewSite())
			require.NoError(t, received.(*job).ReadResponse(received.AppendResponse(nil)))
		}
	})
}
