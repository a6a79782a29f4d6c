//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

const (
	smallSet = 1_000
	largeSet = 100_000
	// largeSetTarget is the most that a call on the large set may cost, in calls on the
	// small one. O(log n) gives 1.7 plus cache misses, and a scan would give 100.
	largeSetTarget = 5
)

// A setCall is a request on a large key. The command in fill adds one member to that key.
type setCall struct {
	name  string
	fill  string
	lines []string
	check func(member, members int, reply []int64) bool
}

const (
	// Member load.Key has a score that rises with load.Number.
	addMember = "ZADD z 1" + load.Number + " " + load.Key
	takeLease = "RL.ACQUIRE l 1000000 1h " + load.Key
	useToken  = "RL.SLIDING t 1000000 1h ID " + load.Key
)

var setCalls = []setCall{
	{"ZREM, ZADD", addMember, []string{"ZREM z " + load.Key, addMember}, func(_, _ int, r []int64) bool { return equals(1, 1)(r) }},
	{"ZCOUNT", addMember, []string{"ZCOUNT z -inf 1" + load.Number}, func(m, _ int, r []int64) bool { return equals(int64(m) + 1)(r) }},
	{"ZRANK", addMember, []string{"ZRANK z " + load.Key}, func(m, _ int, r []int64) bool { return equals(int64(m))(r) }},
	{"RL.RELEASE, RL.ACQUIRE", takeLease, []string{"RL.RELEASE l " + load.Key, takeLease}, leavesAllTaken},
	{"RL.ACQUIRE, refused", takeLease, []string{"RL.ACQUIRE l 500 1h other"}, func(_, _ int, r []int64) bool { return r[0] == 0 && r[3] > 0 }},
	{"RL.SETTLE to 0, RL.SLIDING with ID", useToken, []string{"RL.SETTLE t " + load.Key + " 0", useToken}, leavesAllTaken},
}

func leavesAllTaken(_, members int, reply []int64) bool {
	return equals(1, 1, 1e6, 1e6-int64(members), 0)(reply[:5])
}

func (b *bench) largeKeys(ctx context.Context) error {
	t := b.report.section("Large keys", "call on a random member", "µs with 1,000 members", "µs with 100,000", "ratio")
	return b.compareSizes(ctx, t, "large key", setCalls)
}

// compareSizes adds a row for each call: its time on the small set, on the large one, and their ratio.
func (b *bench) compareSizes(ctx context.Context, t *section, kind string, calls []setCall) error {
	for _, call := range calls {
		name, programs := kind+" "+call.name, []proc.Program{b.rlserver}
		if !b.selected(name) {
			continue
		}
		if call.fill == addMember {
			programs = append(programs, b.redis)
		}
		var each [2][2][]float64 // by size, then server
		for range b.Rounds {
			for server, program := range programs {
				for size, members := range []int{smallSet, largeSet} {
					micros, err := b.timeSetCall(ctx, program, call, members)
					if err != nil {
						return fmt.Errorf("%s: %w", name, err)
					}
					each[size][server] = append(each[size][server], micros)
				}
			}
		}
		cell := func(size int) string {
			var figures []string
			for server := range programs {
				figures = append(figures, fmt.Sprintf("%.2f", median(each[size][server])))
			}
			return strings.Join(figures, " / ")
		}
		t.row(call.name, cell(0), cell(1), b.report.atMost(name, "%.2fx", median(each[1][0])/median(each[0][0]), largeSetTarget))
	}
	return nil
}

func (b *bench) timeSetCall(ctx context.Context, program proc.Program, call setCall, members int) (each float64, err error) {
	err = b.with(ctx, program, func(p *proc.Process) error {
		if err := sendToEachKey(p, load.NewRequest(call.fill), members); err != nil {
			return err
		}
		plan := load.Plan{Port: p.Port, Connections: 4, Pipeline: 64, NextKey: load.RandomKeys(members), Request: load.NewRequest(call.lines...)}
		plan.Check = func(member int, reply []int64) error {
			if !call.check(member, members, reply) {
				return fmt.Errorf("not right for member %d", member)
			}
			return nil
		}
		result, err := plan.Run(3 * turn)
		if err == nil {
			each = 1e6 / result.PerSecond()
		}
		return err
	})
	return each, err
}
