package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/redis/go-redis/v9"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/exportfile"
)

const (
	// shareBytes is how much is gathered for a shard before it is sent.
	shareBytes = 96 << 10
	// pieceBytes is the most that one command has. Only large keys need more.
	pieceBytes = 512 << 10
)

// Import adds the keys of an export to a server, and returns once they are durable.
// If in can seek, it is checked in whole first. With an error, the counts are of
// the keys that the server has confirmed.
func Import(ctx context.Context, server *redis.Client, in io.Reader, progress Progress) (engine.Imported, error) {
	if err := checkIfSeekable(in); err != nil {
		return engine.Imported{}, err
	}
	file, err := exportfile.NewReader(in)
	if err != nil {
		return engine.Imported{}, err
	}
	return load(ctx, server, file.Keys, progress, func(add func(chunk []byte) error) error {
		for {
			chunk, err := file.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := add(chunk); err != nil {
				return err
			}
		}
	})
}

func checkIfSeekable(in io.Reader) error {
	file, ok := in.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil //nolint:nilerr // it is a pipe, and is checked as it is read
	}
	if err := exportfile.Check(in); err != nil {
		return err
	}
	_, err = file.Seek(start, io.SeekStart)
	return err
}

// ErrUnconfirmed is wrapped by the error of an import whose server may have added
// more keys than it confirmed.
var ErrUnconfirmed = errors.New("the server did not finish")

// A loader sorts keys by shard, and sends each shard its share.
type loader struct {
	*session
	shares   [][]byte
	counts   engine.Imported
	total    int64
	progress Progress
}

// load imports the chunks that source gives to add.
func load(ctx context.Context, server *redis.Client, total int64, progress Progress, source func(add func([]byte) error) error) (engine.Imported, error) {
	s, err := begin(ctx, server, "RL.IMPORT")
	if err != nil {
		return engine.Imported{}, err
	}
	l := &loader{session: s, shares: make([][]byte, len(s.tickets)), total: total, progress: progress}
	err = source(func(chunk []byte) error {
		if err := engine.ShareExport(chunk, l.shares, l.shardOf); err != nil {
			return err
		}
		return l.sendShares(ctx, shareBytes)
	})
	if err == nil {
		err = l.sendShares(ctx, 1)
	}
	end := func(ticket string) error { return server.Do(ctx, "RL.IMPORT", "END", ticket).Err() }
	for shard := 0; err == nil && shard < len(s.tickets); shard++ {
		err = unconfirmed(ctx, s.onShard(ctx, shard, end))
	}
	return l.counts, err
}

// unconfirmed wraps a command's error. If ctx has ended, it names the cause of that, such as a signal.
func unconfirmed(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnconfirmed, cmp.Or(context.Cause(ctx), err))
}

func (l *loader) shardOf(key []byte) int {
	if len(l.tickets) == 1 {
		return 0
	}
	return slotmap.ShardOf(slotmap.SlotOf(key), len(l.tickets))
}

// sendShares sends the shares that have at least this many bytes.
func (l *loader) sendShares(ctx context.Context, least int) error {
	for shard, share := range l.shares {
		if len(share) < least {
			continue
		}
		if err := l.onShard(ctx, shard, func(ticket string) error { return l.send(ctx, ticket, share) }); err != nil {
			return unconfirmed(ctx, err)
		}
		l.shares[shard] = nil
	}
	return nil
}

func (l *loader) send(ctx context.Context, ticket string, share []byte) error {
	offset := 0
	for ; len(share)-offset > pieceBytes; offset += pieceBytes {
		if err := l.server.Do(ctx, "RL.IMPORT", "PART", ticket, offset, share[offset:offset+pieceBytes]).Err(); err != nil {
			return err
		}
	}
	counts, err := l.server.Do(ctx, "RL.IMPORT", "PUT", ticket, offset, share[offset:]).Int64Slice()
	if err != nil {
		return err
	}
	if len(counts) != 4 {
		return errReply
	}
	l.counts.Add(engine.Imported{Added: counts[0], Merged: counts[1], Kept: counts[2], Expired: counts[3]})
	l.progress(l.counts.Keys(), l.total)
	return nil
}
