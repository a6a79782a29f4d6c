// Package transfer moves keys out of a running server or cluster and into another,
// from a file or from Redis. It is the client's half of RL.EXPORT and RL.IMPORT.
//
// The clients that it is given must not retry commands by themselves.
// Its memory grows with the largest key, and not with the number of keys. It has one
// command under way at a time: with several, a server of few cores would never pause
// to read its other clients.
package transfer

import (
	"context"
	"errors"
	"io"

	"github.com/redis/go-redis/v9"

	"rlserver/internal/exportfile"
)

// Progress is told how many keys are done, of about how many in all, or of zero if
// that is unknown.
type Progress func(done, total int64)

var (
	errReply    = errors.New("the server's reply is not understood: is it the same version of rlserver?")
	errFailover = errors.New("a shard changed leader while it was being read: run the export again")
)

// Export writes every key of a server to out, and returns how many that is. After an
// error, what it wrote has no end, and so cannot be imported.
func Export(ctx context.Context, server *redis.Client, out io.Writer, progress Progress) (keys int64, err error) {
	s, err := begin(ctx, server, "RL.EXPORT")
	if err != nil {
		return 0, err
	}
	file := exportfile.NewWriter(out, s.keys)
	for shard := range s.tickets {
		keysBefore := keys
		err := s.onShard(ctx, shard, func(ticket string) error {
			// A new leader's keys are in another order, and reading them again would put a key in
			// the file twice. An import would merge the two, and so bring back a ban that was lifted.
			if keys > keysBefore {
				return errFailover
			}
			for cursor, more := int64(0), true; more; more = cursor != 0 {
				c, err := readChunk(ctx, server, ticket, cursor)
				if err == nil {
					err = file.Write(c.bytes)
				}
				if err != nil {
					return err
				}
				keys, cursor = keys+c.keys, c.next
				progress(keys, s.keys)
			}
			return nil
		})
		if err != nil {
			return keys, err
		}
	}
	return keys, file.End()
}

type chunk struct {
	bytes      []byte
	keys, next int64
}

func readChunk(ctx context.Context, server *redis.Client, ticket string, cursor int64) (c chunk, err error) {
	reply, err := server.Do(ctx, "RL.EXPORT", "READ", ticket, cursor).Slice()
	if err != nil {
		return c, err
	}
	if len(reply) != 4 {
		return c, errReply
	}
	next, hasNext := reply[0].(int64)
	keys, hasKeys := reply[1].(int64)
	length, hasLength := reply[2].(int64)
	piece, _ := reply[3].(string)
	for c = (chunk{keys: keys, next: next}); hasNext && hasKeys && hasLength && piece != ""; {
		if c.bytes = append(c.bytes, piece...); int64(len(c.bytes)) == length {
			return c, nil
		}
		if piece, err = server.Do(ctx, "RL.EXPORT", "PART", ticket, len(c.bytes)).Text(); err != nil {
			return c, err
		}
	}
	return c, errReply
}
