//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"rlserver/bench/internal/floor"
	"rlserver/bench/internal/proc"
)

// saturated is the share of its core below which a server was waiting for the load generator.
const saturated = 0.95

// floorTargets are the least shares of the floor's throughput.
var floorTargets = []struct {
	pipeline int
	share    float64
}{{1, 0.95}, {16, 0.88}, {64, 0.72}}

// algorithms pairs each of ours with the nearest thing in Redis.
var algorithms = []struct{ ours, theirs workload }{
	{rlSliding, slidingLua}, {rlCounter, counterLua}, {rlFixed, increx}, {rlBucket, increx},
}

// theFloor is this program, run with --floor. It is sent the bytes of RL.SLIDING.
var theFloor = subject{
	singleProcess("", func(b *bench) proc.Program {
		return proc.Program{Name: "the floor", Path: "/proc/self/exe", Args: []string{"--floor"}, Under: b.Dir, NoPing: true}
	}),
	workload{name: "the floor", request: rlSliding.request, constantReply: floor.Reply},
}

// checkedFloor is the floor under the load that every other server gets, which writes
// each key and parses each reply. No server can be measured as faster than this.
var checkedFloor = subject{theFloor.setup, workload{name: "the floor, fully checked", request: rlSliding.request, check: isDecision}}

func isDecision(reply []int64) bool {
	_, _, err := readDecision(reply)
	return err == nil
}

// decisions measures each algorithm beside the floor and beside Redis. All the
// servers of one pipeline depth are in the same rounds.
func (b *bench) decisions(ctx context.Context) error {
	besideFloor := b.report.section("Decisions, beside the floor",
		"rlserver", "pipeline", "thousands a second", "share of the floor", "CPU µs each", "share by CPU", "percent of the core used")
	ceiling := b.report.section("The load generator's ceiling",
		"pipeline", "thousands a second from the floor, when every key is written and every reply parsed", "percent of the floor's core used", "rlserver's share of that")
	besideRedis := b.report.section("Decisions, beside Redis", comparisonHeading...)
	var bars []bar
	for _, target := range floorTargets {
		var rows []comparison
		for _, a := range algorithms {
			if c := at(target.pipeline, 0, ours(a.ours), theirs(a.theirs)); b.selected(c.String()) {
				rows = append(rows, c)
			}
		}
		if len(rows) == 0 {
			continue
		}
		measured, err := b.measureTogether(ctx, rows, theFloor, checkedFloor)
		if err != nil {
			return err
		}
		floor := measured.median(theFloor)
		var shares []float64
		for _, c := range rows {
			shares = append(shares, measured.ratio(c.ours, checkedFloor, perSecond))
			our, their := measured.median(c.ours), measured.median(c.theirs)
			besideFloor.row(c.ours.String(), fmt.Sprint(c.pipeline), pair("%.0f", our.perSecond/1e3, floor.perSecond/1e3),
				b.report.atLeast(fmt.Sprintf("%v against the floor, pipeline=%d", c.ours, c.pipeline), "%.2f", measured.ratio(c.ours, theFloor, perSecond), target.share),
				pair("%.2f", our.cpu, floor.cpu), fmt.Sprintf("%.2f", measured.ratio(theFloor, c.ours, cpuEach)),
				pair("%.0f", 100*our.busy, 100*floor.busy))
			besideRedis.row(append(b.comparisonCells(c, measured), b.report.judge(c.String()+" p99", pair("%.0f", our.p99, their.p99), our.p99 <= their.p99))...)
			bars = append(bars, bar{c, our.perSecond, their.perSecond, measured.ratio(c.ours, c.theirs, perSecond)})
		}
		checked := measured.median(checkedFloor)
		ceiling.row(fmt.Sprint(target.pipeline), fmt.Sprintf("%.0f", checked.perSecond/1e3), fmt.Sprintf("%.0f", 100*checked.busy),
			fmt.Sprintf("%.2f to %.2f", slices.Min(shares), slices.Max(shares)))
		if floor.busy < saturated {
			besideFloor.note("At pipeline %d the floor used only %.0f%% of its core: the load generator, or another process, limited it. "+
				"Those shares of the floor may be too high; compare the share by CPU.", target.pipeline, 100*floor.busy)
		}
	}
	if b.Chart == "" || len(bars) == 0 {
		return nil
	}
	return os.WriteFile(b.Chart, drawChart(bars), 0o644)
}
