//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A subject is a server and what it is asked.
type subject struct {
	setup    setup
	workload workload
}

func (s subject) String() string { return strings.TrimSuffix(s.workload.name+", "+s.setup.name, ", ") }

func ours(w workload) subject   { return subject{plainRlserver, w} }
func theirs(w workload) subject { return subject{plainRedis, w} }

// A comparison is one row of a table of throughput.
type comparison struct {
	ours, theirs subject
	pipeline     int
	target       float64 // the least ratio of our throughput to theirs, or 0 for no target
	shape        shape
}

// A shape is how calls are spread over connections and keys. The zero value is the usual one.
type shape struct {
	name        string
	connections int
	keys        func() func() (int, bool)
}

func (c comparison) String() string {
	return strings.TrimSpace(fmt.Sprintf("%v against %v, pipeline=%d %s", c.ours, c.theirs, c.pipeline, c.shape.name))
}

func at(pipeline int, target float64, ours, theirs subject) comparison {
	return comparison{ours: ours, theirs: theirs, pipeline: pipeline, target: target}
}

// mustWin is a comparison with Redis in which rlserver only has to be as fast.
func mustWin(our, their workload) comparison { return at(16, 1, ours(our), theirs(their)) }

func (c comparison) over(s shape) comparison {
	c.shape = s
	return c
}

// A comparisonTable is a table of throughput.
type comparisonTable struct {
	title string
	// sharesRounds puts all the rows in the same rounds, so that a subject which they
	// have in common runs once. They must have the same pipeline and shape.
	sharesRounds bool
	rows         []comparison
}

var comparisonHeading = []string{"rlserver", "beside", "pipeline", "thousands a second", "ratio", "CPU µs each", "p50 µs", "p99 µs"}

func (table comparisonTable) measure(b *bench, ctx context.Context) error { //nolint:revive // the order of a method expression
	t := b.report.section(table.title, comparisonHeading...)
	selected := slices.DeleteFunc(slices.Clone(table.rows), func(c comparison) bool { return !b.selected(c.String()) })
	groupSize := 1
	if table.sharesRounds {
		groupSize = len(table.rows)
	}
	for rows := range slices.Chunk(selected, groupSize) {
		measured, err := b.measureTogether(ctx, rows)
		if err != nil {
			return err
		}
		for _, c := range rows {
			t.row(append(b.comparisonCells(c, measured), pair("%.0f", measured.median(c.ours).p99, measured.median(c.theirs).p99))...)
		}
	}
	return nil
}

// comparisonCells returns the cells under comparisonHeading, except the last.
func (b *bench) comparisonCells(c comparison, measured samples) []string {
	our, their, ratio := measured.median(c.ours), measured.median(c.theirs), measured.ratio(c.ours, c.theirs, perSecond)
	ratioCell := fmt.Sprintf("%.2fx", ratio)
	if c.target > 0 {
		ratioCell = b.report.atLeast(c.String(), "%.2fx", ratio, c.target)
	}
	return []string{
		strings.TrimSuffix(c.ours.String()+", "+c.shape.name, ", "), c.theirs.String(), fmt.Sprint(c.pipeline),
		pair("%.0f", our.perSecond/1e3, their.perSecond/1e3), ratioCell, pair("%.2f", our.cpu, their.cpu), pair("%.0f", our.p50, their.p50),
	}
}
