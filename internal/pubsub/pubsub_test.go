package pubsub

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/budget"
)

const poolBytes = 1 << 20

var text = strings.Repeat("x", poolBytes/10)

type subscriber struct {
	*Inbox
	behind bool
}

func (*subscriber) MessagesWaiting() {}
func (s *subscriber) FellBehind()    { s.behind = true }

func (s *subscriber) drain() (messages int) {
	for _, ok := s.Next(); ok; _, ok = s.Next() {
		messages++
	}
	return messages
}

func subscribe(b *Broker, pool *budget.Pool, channel string) *subscriber {
	s := new(subscriber)
	s.Inbox = NewInbox(s, pool)
	b.Subscribe(channel, s.Inbox)
	return s
}

func TestAMessageCountsOnceHoweverManyItIsFor(t *testing.T) {
	b, pool := new(Broker), budget.NewPool(func() int64 { return poolBytes })
	pool.NewAccount(nil).Add(poolBytes) // what others hold makes no difference
	var subscribers []*subscriber
	for range 500 {
		subscribers = append(subscribers, subscribe(b, pool, "news"))
	}
	for range 5 {
		b.Publish(Message{"news", text})
	}
	assert.InEpsilon(t, 5*len(text), pool.Used()-poolBytes, 0.1)
	for _, s := range subscribers {
		require.Equal(t, 5, s.drain())
	}
	assert.EqualValues(t, poolBytes, pool.Used())
}

func TestStalledSubscribersTogetherStayWithinThePool(t *testing.T) {
	const channels = 4
	b, pool := new(Broker), budget.NewPool(func() int64 { return poolBytes })
	var stalled, reading []*subscriber
	for i := range channels {
		stalled, reading = append(stalled, subscribe(b, pool, strconv.Itoa(i))), append(reading, subscribe(b, pool, strconv.Itoa(i)))
	}
	for i := range 100 {
		b.Publish(Message{strconv.Itoa(i % channels), text})
		require.Equal(t, 1, reading[i%channels].drain())
		require.Less(t, pool.Used(), int64(poolBytes+2*len(text)))
	}
	for _, s := range stalled {
		assert.True(t, s.behind)
		s.drain()
	}
	assert.Zero(t, pool.Used())
}
