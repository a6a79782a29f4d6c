//go:build linux

package main

import (
	"context"
	"slices"

	"rlserver/bench/internal/load"
)

// waiting times calls on one key, behind a queue whose length they leave as it is.
func (b *bench) waiting(ctx context.Context) error {
	t := b.report.section("Waiting in turn", "call", "µs with 1,000 waiting", "µs with 100,000", "ratio")
	return b.compareSizes(ctx, t, "queue", slices.Concat(queueCalls("RL.SLIDING"), queueCalls("RL.BUCKET")))
}

func queueCalls(command string) []setCall {
	const perMinute = 10
	call := command + " q 10 1m DELAY "
	join := call + "400d ID " + load.Key
	// The first minute's calls do not wait, and a call that has just left may have been the last.
	isBehindAll := func(waiting int, waitMs int64) bool { return waitMs >= int64(waiting/perMinute-3)*60_000 }
	return []setCall{
		{
			command + ": a random call leaves, and joins again", join,
			[]string{"RL.SETTLE q " + load.Key + " 0", join},
			func(_, waiting int, r []int64) bool {
				return len(r) == 6 && r[0] == 1 && r[1] == 1 && isBehindAll(waiting, r[4])
			},
		},
		{
			command + ": refused, as the wait is too long", join,
			[]string{call + "1s"},
			func(_, waiting int, r []int64) bool { return len(r) == 5 && r[0] == 0 && isBehindAll(waiting, r[3]) },
		},
	}
}
