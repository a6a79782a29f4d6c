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

func newRemote(t testing.TB) (*Limiter, *remote) {
	t.Helper()
	e := engine.New(engine.Options{Clock: new(enginetest.Clock)})
	t.Cleanup(e.Close)
	parsed, err := rules.Parse([]byte("[rules]\n'login:*' = 'sliding 5 1m'"))
	require.NoError(t, err)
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
	_, keys := newRemote(f)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if received, err := keys.handler.Decode(encoded, nil); err == nil {
			received.Run(keys.NewSite())
			require.NoError(t, received.(*job).ReadResponse(received.AppendResponse(nil)))
		}
	})
}
