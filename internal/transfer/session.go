package transfer

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// A failover is waited out for about this many tries, each after a pause.
const (
	maxTries   = 40
	retryPause = 250 * time.Millisecond
)

// A session is one export or import, with a ticket for each shard.
type session struct {
	server  *redis.Client
	command string // RL.EXPORT or RL.IMPORT
	tickets []string
	keys    int64 // about how many the server had at the start
}

func begin(ctx context.Context, server *redis.Client, command string) (*session, error) {
	s := &session{server: server, command: command}
	return s, throughFailovers(ctx, func() (err error) {
		s.tickets, s.keys, err = s.newTickets(ctx)
		return err
	})
}

func (s *session) newTickets(ctx context.Context) (tickets []string, keys int64, err error) {
	reply, err := s.server.Do(ctx, s.command, "BEGIN").Slice()
	if redis.HasErrorPrefix(err, "unknown command") {
		return nil, 0, fmt.Errorf("%s is Redis, or an rlserver that is too old for this: %w", s.server.Options().Addr, err)
	} else if err != nil {
		return nil, 0, err
	}
	for ; len(reply) >= 2; reply = reply[2:] {
		ticket, _ := reply[0].(string)
		shardKeys, _ := reply[1].(int64)
		tickets, keys = append(tickets, ticket), keys+shardKeys
	}
	if len(tickets) == 0 || s.tickets != nil && len(tickets) != len(s.tickets) {
		return nil, 0, errReply
	}
	return tickets, keys, nil
}

// onShard calls work with a shard's ticket. If the shard changes leader, it calls work
// again with a new one. Even a healthy cluster moves its leaders soon after it starts.
func (s *session) onShard(ctx context.Context, shard int, work func(ticket string) error) error {
	stale := false
	return throughFailovers(ctx, func() error {
		if stale {
			tickets, _, err := s.newTickets(ctx)
			if err != nil {
				return err
			}
			s.tickets[shard] = tickets[shard]
		}
		stale = true
		return work(s.tickets[shard])
	})
}

// throughFailovers repeats try while it fails for lack of a leader.
func throughFailovers(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		failover := redis.HasErrorPrefix(err, "TRYAGAIN") || redis.HasErrorPrefix(err, "UNCERTAIN") || redis.HasErrorPrefix(err, "CLUSTERDOWN")
		if !failover || tries == maxTries {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
