//go:build linux

// Command bench measures rlserver beside a real Redis, and checks the targets
// that rlserver has to reach. It prints a report in Markdown, and its progress
// on standard error. See docs/benchmarks.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/alecthomas/kong"

	"rlserver/bench/internal/floor"
	"rlserver/bench/internal/proc"
)

type options struct {
	Redis    string         `default:"redis-server" env:"REDIS_SERVER" help:"Redis 8.8 or later: a path, or a name on PATH."`
	Rlserver string         `default:"bin/rlserver" help:"The rlserver to measure."`
	Dir      string         `default:"bin" help:"Where servers write. It must be on the disk that is to be measured."`
	Only     *regexp.Regexp `default:"." help:"Measure only the rows whose names, as table/row, match: '^(cluster|memory)/' picks two tables."`
	List     bool           `help:"List the names of the rows, and measure nothing."`
	Rounds   int            `default:"3" help:"Runs of each server in each row, of which the median is taken."`
	Duration time.Duration  `default:"1s" help:"Length of one run."`
	Chart    string         `placeholder:"FILE" help:"Draw the throughput as SVG."`

	// The benchmark starts itself with these, as a server that does no work or as a relay.
	Floor     bool `hidden:""`
	GRPCFloor bool `hidden:"" name:"grpc-floor"`
	BareHTTP  bool `hidden:""`
	Relay     bool `hidden:""`
	Port      int  `hidden:""`
}

// A bench is one run of all the measurements.
type bench struct {
	options
	rlserver, redis proc.Program
	cores           []int  // the servers' core, and then the load generator's
	table           string // the name of the one being measured
	matched         int    // rows that --only has selected
	report          report
}

func main() {
	log.SetFlags(log.Ltime)
	var b bench
	kong.Parse(&b.options, kong.Name("bench"), kong.Description("Measure rlserver beside Redis."))
	if err := b.run(context.Background()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) run(ctx context.Context) error {
	switch {
	case b.Floor:
		return floor.Serve(b.Port)
	case b.GRPCFloor:
		return serveGRPCFloor(b.Port)
	case b.BareHTTP:
		return serveBareHTTP(b.Port)
	case b.Relay:
		return serveRelay(b.Port)
	}
	b.report.out = os.Stdout
	if b.List {
		return b.measureTables(ctx)
	}
	if b.Rounds < 1 || b.Duration <= 0 || b.Duration > maxDuration {
		return fmt.Errorf("--rounds must be 1 or more, and --duration at most %v", maxDuration)
	}
	redisVersion, err := exec.CommandContext(ctx, b.Redis, "--version").Output()
	if err != nil {
		return fmt.Errorf("there is no Redis to compare with: %w\n"+
			"Install Redis 8.8, and put it on PATH or name it:\n"+
			"  micromamba create -p ./.tools/redis -c conda-forge redis-server=8.8\n"+
			"  make bench REDIS_SERVER=.tools/redis/bin/redis-server", err)
	}
	b.rlserver = proc.Program{Name: "rlserver", Path: b.Rlserver, Under: b.Dir}
	b.redis = proc.Program{Name: "Redis", Path: b.Redis, Under: b.Dir, Args: []string{"--bind", "127.0.0.1", "--save", ""}}
	if b.cores, err = proc.SplitCores(); err != nil {
		return err
	}

	b.report.machine(redisVersion, b.Rounds, b.Duration)
	start := time.Now()
	err = b.measureTables(ctx)
	b.report.summary(time.Since(start))
	return err
}

// measureTables goes on after a table fails, so that one fault does not cost a whole run.
func (b *bench) measureTables(ctx context.Context) error {
	var failures []error
	for _, t := range tables {
		b.table = t.name
		if err := t.measure(b, ctx); err != nil {
			log.Printf("%s failed: %v", t.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", t.name, err))
			b.report.failed = append(b.report.failed, t.name)
		}
		b.report.flush()
	}
	if b.matched == 0 {
		return fmt.Errorf("no row matches --only %q: see --list", b.Only)
	}
	return errors.Join(failures...)
}

// selected reports whether to measure a row of the current table, and logs its name if so.
func (b *bench) selected(row string) bool {
	name := b.table + "/" + row
	if !b.Only.MatchString(name) {
		return false
	}
	b.matched++
	if b.List {
		fmt.Println(name)
		return false
	}
	log.Print(name)
	return true
}

// with runs use against a new process of the program.
func (b *bench) with(ctx context.Context, program proc.Program, use func(*proc.Process) error) error {
	process, err := program.Start(ctx, b.cores[:1])
	if err != nil {
		return err
	}
	defer process.Stop()
	if err := use(process); err != nil {
		return fmt.Errorf("%s: %w", program.Name, err)
	}
	return nil
}
