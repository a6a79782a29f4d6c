//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A report prints the tables of docs/benchmarks.md, and counts the targets that were met.
type report struct {
	out            io.Writer
	sections       []*section // not printed yet
	met            int
	missed, failed []string
}

func (r *report) machine(redisVersion []byte, rounds int, duration time.Duration) {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // without it the line is only shorter
	fmt.Fprintf(r.out, "%s, %d cores; %s; Redis %s; --rounds %d --duration %v. A pair of figures is rlserver, and then what it is beside.\n",
		capture(`model name\s*: (.*)`, cpuinfo), runtime.NumCPU(), runtime.Version(), capture(`v=(\S+)`, redisVersion), rounds, duration)
}

func capture(pattern string, text []byte) string {
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}

// judge counts a target as met or missed, and returns the cell for its figure.
func (r *report) judge(name, figure string, met bool) string {
	if met {
		r.met++
		return figure
	}
	r.missed = append(r.missed, name+": "+figure)
	return figure + " **missed**"
}

func (r *report) atLeast(name, format string, value, target float64) string {
	return r.judge(name, fmt.Sprintf(format+" (≥ %g)", value, target), value >= target)
}

func (r *report) atMost(name, format string, value, target float64) string {
	return r.judge(name, fmt.Sprintf(format+" (≤ %g)", value, target), value <= target)
}

func (r *report) summary(took time.Duration) {
	fmt.Fprintf(r.out, "\n%d of %d targets met, in %v.\n", r.met, r.met+len(r.missed), took.Round(time.Second))
	for _, missed := range r.missed {
		fmt.Fprintln(r.out, "- missed:", missed)
	}
	for _, failed := range r.failed {
		fmt.Fprintln(r.out, "- failed, so its other targets are not counted:", failed)
	}
}

// A section is a title, a Markdown table, and any notes below it.
type section struct {
	title   string
	heading []string
	rows    [][]string
	notes   []string
}

// section starts one. It is printed by the next flush, if it has rows by then.
func (r *report) section(title string, heading ...string) *section {
	s := &section{title: title, heading: heading}
	r.sections = append(r.sections, s)
	return s
}

func (s *section) row(cells ...string) { s.rows = append(s.rows, cells) }

func (s *section) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (r *report) flush() {
	for _, s := range r.sections {
		if len(s.rows) == 0 {
			continue
		}
		fmt.Fprintf(r.out, "\n### %s\n\n| %s |\n|%s\n", s.title, strings.Join(s.heading, " | "), strings.Repeat("---|", len(s.heading)))
		for _, row := range s.rows {
			fmt.Fprintf(r.out, "| %s |\n", strings.Join(row, " | "))
		}
		for _, note := range s.notes {
			fmt.Fprintf(r.out, "\n%s\n", note)
		}
	}
	r.sections = nil
}

// pair is the cell for our figure and the one that it is beside.
func pair(format string, ours, theirs float64) string {
	return fmt.Sprintf(format+" / "+format, ours, theirs)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianOf[T any](items []T, value func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return median(values)
}
