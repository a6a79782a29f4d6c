package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"rlserver/engine"
	"rlserver/engine/collection"
)

const (
	// maxValueBytes is the longest string that a command can give the server.
	maxValueBytes = 4 << 20
	// batchBytes is about how much is read from Redis at a time.
	batchBytes = 1 << 20
)

// A redisType says how to copy one type of key.
type redisType struct {
	// length is the command that gives a key's length, of which each unit is guessed
	// to take unitBytes.
	length    string
	unitBytes int64
	// read is the command that gives the value, and then its arguments after the key.
	read  []any
	store func(tx *engine.Tx, k engine.Key, items []string) error
}

var redisTypes = map[string]*redisType{
	"string": {"STRLEN", 1, []any{"GET"}, func(tx *engine.Tx, k engine.Key, items []string) error {
		return tx.Set(k, []byte(items[0]), engine.Never)
	}},
	"hash": {"HLEN", 64, []any{"HGETALL"}, func(tx *engine.Tx, k engine.Key, items []string) error {
		return tx.Hash(k, func(h collection.Hash) error {
			for i := 0; i+1 < len(items); i += 2 {
				h.Set([]byte(items[i]), []byte(items[i+1]))
			}
			return nil
		})
	}},
	"list": {"LLEN", 32, []any{"LRANGE", 0, -1}, func(tx *engine.Tx, k engine.Key, items []string) error {
		return tx.List(k, func(l collection.List) error {
			for _, item := range items {
				l.Push(collection.Right, []byte(item))
			}
			return nil
		})
	}},
	"set": {"SCARD", 32, []any{"SMEMBERS"}, func(tx *engine.Tx, k engine.Key, items []string) error {
		return tx.UnorderedSet(k, func(s collection.Set) error {
			for _, item := range items {
				s.Add([]byte(item))
			}
			return nil
		})
	}},
	"zset": {"ZCARD", 64, []any{"ZRANGE", 0, -1, "WITHSCORES"}, func(tx *engine.Tx, k engine.Key, items []string) error {
		return tx.SortedSet(k, func(z collection.SortedSet) error {
			for i := 0; i+1 < len(items); i += 2 {
				score, err := strconv.ParseFloat(items[i+1], 64)
				if err != nil {
					return err
				}
				z.Add(collection.Entry{Score: score, Member: []byte(items[i])})
			}
			return nil
		})
	}},
}

var errNotRedis = errors.New("that is an rlserver: pipe rlserver export into rlserver import instead")

// Why a key is left out.
var (
	errDatabase     = fmt.Errorf("rlserver has only databases 0 to %d", engine.Databases-1)
	errValueTooLong = fmt.Errorf("it holds a value of over %d MiB", maxValueBytes>>20)
	errFieldExpiry  = errors.New("its fields expire one by one, which those of rlserver cannot")
	errChangedType  = errors.New("its type changed while it was being read")
)

// A redisKey is a key on its way out of Redis.
type redisKey struct {
	name   string
	kind   *redisType
	length *redis.Cmd
	value  *redis.Cmd
	ttl    *redis.Cmd

	items       []string   // of value; none if the key has gone
	fieldExpiry *redis.Cmd // for a hash
}

// copyPage measures some keys, and then copies them a batch at a time.
func (c *copier) copyPage(ctx context.Context, conn *redis.Conn, db int, names []string) error {
	keys, err := c.measure(ctx, conn, db, names)
	if err != nil {
		return err
	}
	var batch []*redisKey
	var bytes int64
	for _, k := range keys {
		length, err := k.length.Int64()
		switch {
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			c.LeftOut(db, k.name, errChangedType)
		case err != nil:
			return err
		case k.kind.unitBytes == 1 && length > maxValueBytes:
			c.LeftOut(db, k.name, errValueTooLong)
		default:
			batch, bytes = append(batch, k), bytes+length*k.kind.unitBytes
		}
		if bytes >= batchBytes {
			if err := c.copyBatch(ctx, conn, db, batch); err != nil {
				return err
			}
			batch, bytes = nil, 0
		}
	}
	return c.copyBatch(ctx, conn, db, batch)
}

// measure returns the keys that have a type which can be copied, with their lengths.
func (c *copier) measure(ctx context.Context, conn *redis.Conn, db int, names []string) (keys []*redisKey, err error) {
	pipeline, types := conn.Pipeline(), make([]*redis.StatusCmd, len(names))
	for i, name := range names {
		types[i] = pipeline.Type(ctx, name)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	for i, name := range names {
		switch kind := redisTypes[types[i].Val()]; {
		case types[i].Val() == "none":
		case types[i].Val() == engine.RateLimit.String():
			return nil, errNotRedis
		case db >= engine.Databases:
			c.LeftOut(db, name, errDatabase)
		case len(name) > engine.MaxKeyBytes:
			c.LeftOut(db, name, engine.ErrKeyTooLong)
		case kind == nil:
			c.LeftOut(db, name, fmt.Errorf("a key of type %s cannot be copied", types[i].Val()))
		default:
			keys = append(keys, &redisKey{name: name, kind: kind, length: pipeline.Do(ctx, kind.length, name)})
		}
	}
	_, _ = pipeline.Exec(ctx) // each reply has its error
	return keys, nil
}

func (c *copier) copyBatch(ctx context.Context, conn *redis.Conn, db int, keys []*redisKey) error {
	if len(keys) == 0 {
		return nil
	}
	if err := c.read(ctx, conn, db, keys); err != nil {
		return err
	}
	c.staging.Select(db)
	for _, k := range keys {
		if len(k.items) == 0 {
			continue
		}
		why, err := k.whyLeftOut()
		if why != nil {
			c.LeftOut(db, k.name, why)
		} else if err == nil {
			err = k.stage(c.staging)
		}
		if err != nil {
			return err
		}
	}
	defer c.staging.Engine().Clear()
	export := c.staging.Engine().NewExport(false)
	defer export.Close()
	for {
		chunk, _, more, err := export.Next(c.staging, shareBytes)
		if err != nil {
			return err
		}
		if err := c.add(chunk); err != nil || !more {
			return err
		}
	}
}

// read gets each key's value, and then its expiry. In that order, a key that ends in
// between is seen to have gone. A transaction could not span a Redis Cluster's slots.
func (c *copier) read(ctx context.Context, conn *redis.Conn, db int, keys []*redisKey) error {
	pipeline := conn.Pipeline()
	for _, k := range keys {
		k.value = pipeline.Do(ctx, slices.Insert(slices.Clone(k.kind.read), 1, any(k.name))...)
		k.ttl = pipeline.Do(ctx, "PTTL", k.name)
	}
	_, _ = pipeline.Exec(ctx) // each reply has its error
	for _, k := range keys {
		var err error
		if text, isString := k.value.Val().(string); isString {
			k.items = []string{text}
		} else {
			k.items, err = k.value.StringSlice()
		}
		switch {
		case errors.Is(err, redis.Nil):
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			c.LeftOut(db, k.name, errChangedType)
		case err != nil:
			return err
		case k.kind == redisTypes["hash"] && len(k.items) > 0:
			args := []any{"HPTTL", k.name, "FIELDS", len(k.items) / 2}
			for field := range slices.Chunk(k.items, 2) {
				args = append(args, field[0])
			}
			k.fieldExpiry = pipeline.Do(ctx, args...)
		}
	}
	_, _ = pipeline.Exec(ctx) // likewise
	return nil
}

func (k *redisKey) whyLeftOut() (why, err error) {
	if slices.ContainsFunc(k.items, func(item string) bool { return len(item) > maxValueBytes }) {
		return errValueTooLong, nil
	}
	if k.fieldExpiry == nil {
		return nil, nil
	}
	switch ttls, err := k.fieldExpiry.Int64Slice(); {
	case redis.HasErrorPrefix(err, "unknown command"): // before Redis 7.4, no field expires
		return nil, nil
	case slices.ContainsFunc(ttls, func(ttl int64) bool { return ttl >= 0 }):
		return errFieldExpiry, nil
	default:
		return nil, err
	}
}

// stage stores the key in an engine, unless it has gone.
func (k *redisKey) stage(tx *engine.Tx) error {
	const noExpiry, gone = -1, -2
	ttl, err := k.ttl.Int64()
	if err != nil || ttl == gone {
		return err
	}
	key := engine.KeyOf([]byte(k.name))
	tx.Run(key.Lock(), engine.Instant{}, func() {
		tx.Delete(key) // SCAN may list a key twice
		if err = k.kind.store(tx, key, k.items); err == nil && ttl != noExpiry {
			err = tx.Expire(key, tx.UnixMilli()+min(ttl, engine.Never-1-tx.UnixMilli()))
		}
	})
	return err
}
