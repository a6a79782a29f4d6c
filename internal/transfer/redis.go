package transfer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/maxclients"
)

// scanPage is about how many keys are listed, and then asked about, at a time.
const scanPage = 1000

// A Source is a running Redis, or any node of a Redis Cluster, to copy keys from.
type Source struct {
	Options redis.Options
	// Match is a pattern for the keys, as in SCAN.
	Match string
	// LeftOut is told of each key that cannot be copied.
	LeftOut func(db int, key string, why error)
}

// Copy adds the keys of a Redis to a server, as Import does those of a file. Each is
// read whole, and keeps the time that it has left.
func Copy(ctx context.Context, server *redis.Client, from Source, progress Progress) (engine.Imported, error) {
	// Keys are put together in an engine here, and exported from that. It has the
	// server's date, so that no difference between clocks changes an expiry.
	date, err := server.Time(ctx).Result()
	if err != nil {
		return engine.Imported{}, err
	}
	staging := engine.New(engine.Options{Clock: clockFrom{date, time.Now()}})
	defer staging.Close()

	layout, err := from.layout(ctx)
	if err != nil {
		return engine.Imported{}, fmt.Errorf("reading Redis at %s: %w", from.Options.Addr, err)
	}
	return load(ctx, server, 0, progress, func(add func([]byte) error) error {
		c := &copier{Source: from, staging: staging.NewTx(), add: add}
		for _, addr := range layout.primaries {
			if err := c.copyNode(ctx, addr); err != nil {
				return fmt.Errorf("copying from %s: %w", addr, err)
			}
		}
		after, err := from.layout(ctx)
		if err == nil && !reflect.DeepEqual(after, layout) {
			err = errors.New("the Redis Cluster moved slots or failed over meanwhile, which may have hidden keys")
		}
		return err
	})
}

// clockFrom is an engine.Clock that goes on from a date.
type clockFrom struct{ date, started time.Time }

func (c clockFrom) Wall() time.Time        { return c.date.Add(c.Elapsed()) }
func (c clockFrom) Elapsed() time.Duration { return time.Since(c.started) }

// A layout is where a Redis keeps its keys.
type layout struct {
	primaries []string
	slots     []string // each range, with its primary
}

func (s *Source) dial(addr string) *redis.Client {
	options := s.Options
	options.Addr, options.Protocol = addr, 2 // in which every value is a flat list of strings
	if options.TLSConfig != nil && addr != s.Options.Addr {
		options.TLSConfig = options.TLSConfig.Clone()
		options.TLSConfig.ServerName = addr[:max(0, strings.LastIndex(addr, ":"))]
	}
	client := redis.NewClient(&options)
	client.AddHook(maxclients.Hook{})
	return client
}

func (s *Source) layout(ctx context.Context) (l layout, err error) {
	client := s.dial(s.Options.Addr)
	defer client.Close()
	info, err := client.Info(ctx, "cluster").Result()
	if err != nil || !strings.Contains(info, "cluster_enabled:1") {
		return layout{primaries: []string{s.Options.Addr}}, err
	}
	ranges, err := client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis before 7 has no CLUSTER SHARDS
	covered := 0
	for _, r := range ranges {
		if len(r.Nodes) > 0 {
			covered += r.End - r.Start + 1
			l.primaries = append(l.primaries, r.Nodes[0].Addr)
			l.slots = append(l.slots, fmt.Sprint(r.Start, r.End, r.Nodes[0].ID))
		}
	}
	if err == nil && covered != slotmap.Slots {
		err = errors.New("some slots of the Redis Cluster have no primary")
	}
	slices.Sort(l.primaries)
	slices.Sort(l.slots)
	return layout{slices.Compact(l.primaries), l.slots}, err
}

// A copier copies the keys of a Source.
type copier struct {
	Source
	staging *engine.Tx
	add     func(chunk []byte) error
}

var databaseLine = regexp.MustCompile(`(?m)^db(\d+):keys=`)

// copyNode keeps to one connection, so that a restart cannot pass unnoticed: the
// next process would take a cursor for a place in its own order.
func (c *copier) copyNode(ctx context.Context, addr string) error {
	client := c.dial(addr)
	defer client.Close()
	conn := client.Conn()
	defer conn.Close()
	info, err := conn.Info(ctx, "keyspace").Result()
	if err != nil {
		return err
	}
	for _, line := range databaseLine.FindAllStringSubmatch(info, -1) {
		db, _ := strconv.Atoi(line[1]) // they are digits
		if err := c.copyDatabase(ctx, conn, db); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copyDatabase(ctx context.Context, conn *redis.Conn, db int) error {
	if db != 0 { // it comes first, and some servers have no SELECT
		if err := conn.Select(ctx, db).Err(); err != nil {
			return err
		}
	}
	for cursor := uint64(0); ; {
		names, next, err := conn.Scan(ctx, cursor, c.Match, scanPage).Result()
		if err != nil {
			return err
		}
		if err := c.copyPage(ctx, conn, db, names); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}
