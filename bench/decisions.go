//go:build linux

package main

import (
	"context"
	"fmt"
	"os"

	"rlserver/bench/internal/floor"
	"rlserver/bench/internal/proc"
)

// saturated is the share of its core below which a server was waiting for the load generator.
const saturated = 0.95

// floorTargets are the least shares of sameLoadFloor's throughput.
var floorTargets = []struct {
	pipeline int
	share    float64
}{{1, 0.95}, {16, 0.88}, {64, 0.72}}

// algorithms pairs each of ours with the nearest thing in Redis.
var algorithms = []struct{ ours, theirs workload }{
	{rlSliding, slidingLua}, {rlCounter, counterLua}, {rlFixed, increx}, {rlBucket, increx},
}

// floorSetup is this program, run with --floor. It is sent the bytes of RL.SLIDING.
var floorSetup = singleProcess("", func(b *bench) proc.Program {
	return proc.Program{Name: "the floor", Path: "/proc/self/exe", Args: []string{"--floor"}, Under: b.Dir, NoPing: true}
})

var (
	// sameLoadFloor gets the load that every other server gets, which writes each key
	// and parses each reply. No server can be measured as faster than this.
	sameLoadFloor = subject{floorSetup, workload{name: "the floor under the same load", request: rlSliding.request, check: isDecision}}
	// bestFloor gets a load that is cheap enough to keep it busy.
	bestFloor = subject{floorSetup, workload{name: "the floor at its best", request: rlSliding.request, constantReply: floor.Reply}}
)

func isDecision(reply []int64) bool {
	_, _, err := readDecision(reply)
	return err == nil
}

// decisions measures each algorithm beside the floor and beside Redis. All the
// servers of one pipeline depth are in the same rounds.
func (b *bench) decisions(ctx context.Context) error {
	besideFloor := b.report.section("Decisions, beside the floor",
		"rlserver", "pipeline", "thousands a second", "share of the floor under the same load", "share of the floor at its best",
		"CPU µs each", "percent of the core used")
	floors := b.report.section("The floor, under the same load / at its best",
		"pipeline", "thousands a second", "CPU µs each", "percent of the core used")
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
		measured, err := b.measureTogether(ctx, rows, sameLoadFloor, bestFloor)
		if err != nil {
			return err
		}
		for _, c := range rows {
			our, their := measured.median(c.ours), measured.median(c.theirs)
			name := fmt.Sprintf("%v against %v, pipeline=%d", c.ours, sameLoadFloor, c.pipeline)
			besideFloor.row(c.ours.String(), fmt.Sprint(c.pipeline), fmt.Sprintf("%.0f", our.perSecond/1e3),
				b.report.atLeast(name, "%.2f", measured.ratio(c.ours, sameLoadFloor, perSecond), target.share),
				fmt.Sprintf("%.2f", measured.ratio(c.ours, bestFloor, perSecond)),
				fmt.Sprintf("%.2f", our.cpu), fmt.Sprintf("%.0f", 100*our.busy))
			besideRedis.row(append(b.comparisonCells(c, measured), b.report.judge(c.String()+" p99", pair("%.0f", our.p99, their.p99), our.p99 <= their.p99))...)
			bars = append(bars, bar{c, our.perSecond, their.perSecond, measured.ratio(c.ours, c.theirs, perSecond)})
		}
		same, best := measured.median(sameLoadFloor), measured.median(bestFloor)
		floors.row(fmt.Sprint(target.pipeline), pair("%.0f", same.perSecond/1e3, best.perSecond/1e3),
			pair("%.2f", same.cpu, best.cpu), pair("%.0f", 100*same.busy, 100*best.busy))
		if best.busy < saturated {
			floors.note("At pipeline %d the floor at its best used only %.0f%% of its core: the load generator, or another process, limited it. "+
				"The shares of it may be too high; compare the CPU times.", target.pipeline, 100*best.busy)
		}
	}
	if b.Chart == "" || len(bars) == 0 {
		return nil
	}
	return os.WriteFile(b.Chart, drawChart(bars), 0o644)
}
