package main

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// scanPage is about how many keys are listed, and then asked about, at a time.
const scanPage = 1000

// scanKeys calls visit with pages of the keys that have a type and match a pattern.
// It returns nil only if every key that existed throughout was visited exactly once.
func scanKeys(ctx context.Context, conn *redis.Conn, pattern, keyType string, visit func(keys []string) error) error {
	for cursor := uint64(0); ; {
		keys, next, err := conn.ScanType(ctx, cursor, pattern, scanPage, keyType).Result()
		if err != nil {
			return err
		}
		if err := visit(keys); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}
