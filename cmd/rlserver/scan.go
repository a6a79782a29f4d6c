package main

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/redis/go-redis/v9"
)

// scanPage is about how many keys are listed, and then asked about, at a time.
const scanPage = 1000

var errLeaderChanged = errors.New("a shard changed leader, which may have hidden or repeated keys")

// scanKeys calls visit with pages of the keys that have a type and match a pattern.
// It returns nil only if every key that existed throughout was visited exactly once.
//
// A cursor is a place in one process's hash order, and another process would take it
// for a place in its own. So the scan keeps to one connection, and watches the leaders.
func scanKeys(ctx context.Context, conn *redis.Conn, pattern, keyType string, visit func(keys []string) error) error {
	// DBSIZE asks every shard, and so waits for any election that is under way.
	if err := conn.DBSize(ctx).Err(); err != nil {
		return err
	}
	first, err := leaderTerms(ctx, conn)
	if err != nil {
		return err
	}
	for cursor := uint64(0); ; {
		keys, next, err := conn.ScanType(ctx, cursor, pattern, scanPage, keyType).Result()
		if err != nil {
			return err
		}
		current, err := leaderTerms(ctx, conn)
		if err != nil {
			return err
		}
		if !slices.Equal(current, first) {
			return errLeaderChanged
		}
		if err := visit(keys); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

var leaderTerm = regexp.MustCompile(`leader=[^,]*,term=\d+`)

// leaderTerms returns each shard's leader and term. A single server has none.
func leaderTerms(ctx context.Context, conn *redis.Conn) ([]string, error) {
	info, err := conn.Info(ctx, "cluster").Result()
	return leaderTerm.FindAllString(info, -1), err
}
