//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"rlserver/bench/internal/proc"
	"rlserver/internal/freeport"
)

// dataDir is the --dir of a server, inside its own working directory.
const dataDir = "counts"

// A setup is a way of running a server, or several that act as one.
type setup struct {
	name  string // empty for the default flags
	start func(context.Context, *bench, *deployment) error
	redis bool // it is not rlserver
	// writesLater is set if it goes on writing to disk when the load has stopped.
	writesLater bool
}

// A deployment is a setup that is running. Load goes to the first process.
type deployment struct {
	processes []*proc.Process
	ports     []*freeport.Port // other than those for clients
	// loadPort is where load goes, unless it is zero.
	loadPort int
	// beforeEachTurn is what a monitoring system does, or nil.
	beforeEachTurn func(context.Context) error
}

func (b *bench) deploy(ctx context.Context, s setup) (*deployment, error) {
	d := new(deployment)
	if err := s.start(ctx, b, d); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

func (d *deployment) stop() {
	for _, p := range d.processes {
		p.Stop()
	}
	for _, port := range d.ports {
		port.Release()
	}
}

func (d *deployment) cpu() (total time.Duration, err error) {
	for _, p := range d.processes {
		used, errCPU := p.CPU()
		total, err = total+used, errors.Join(err, errCPU)
	}
	return total, err
}

func (d *deployment) add(ctx context.Context, program proc.Program, cores []int) error {
	p, err := program.Start(ctx, cores)
	if err == nil {
		d.processes = append(d.processes, p)
	}
	return err
}

func (d *deployment) reservePort() (*freeport.Port, error) {
	port, err := freeport.Reserve()
	if err == nil {
		d.ports = append(d.ports, port)
	}
	return port, err
}

// await polls a section of the first process's INFO until it is as wanted.
func (d *deployment) await(ctx context.Context, section string, wanted func(info string) bool) error {
	var info string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if info = d.processes[0].Client.Info(ctx, section).Val(); wanted(info) {
			return nil
		}
	}
	return fmt.Errorf("the servers were not ready in a minute:\n%s", info)
}

// singleProcess runs a program on the servers' core.
func singleProcess(name string, program func(*bench) proc.Program) setup {
	return setup{name: name, start: func(ctx context.Context, b *bench, d *deployment) error {
		return d.add(ctx, program(b), b.cores[:1])
	}}
}

func rlserverWith(args ...string) setup {
	return singleProcess(strings.Join(args, " "), func(b *bench) proc.Program { return b.rlserver.With(args...) })
}

func redisWith(name string, args ...string) setup {
	s := singleProcess(name, func(b *bench) proc.Program { return b.redis.With(args...) })
	s.redis = true
	return s
}

func withRules(name string, rules []byte) setup {
	return singleProcess(name, func(b *bench) proc.Program { return b.withRuleFile(rules) })
}

func (b *bench) withRuleFile(rules []byte) proc.Program {
	program := b.rlserver.With("--rules", "rules.toml")
	program.Files = map[string][]byte{"rules.toml": rules}
	return program
}

var (
	plainRlserver = rlserverWith()
	plainRedis    = redisWith("")

	withDir     = setup{name: "--dir", start: rlserverWith("--dir", dataDir).start, writesLater: true}
	syncAlways  = setup{name: "--sync always", start: rlserverWith("--dir", dataDir, "--sync", "always").start}
	redisAlways = redisWith("appendfsync always", "--appendonly", "yes", "--appendfsync", "always")

	withManyRules = withRules("10,000 rules", manyRules())
	scraped       = setup{name: "scraped", start: startScraped}

	// These two may use the load generator's core as well.
	rlserverOnBothCores = setup{name: "both cores", start: func(ctx context.Context, b *bench, d *deployment) error {
		return d.add(ctx, b.rlserver, b.cores)
	}}
	redisOnBothCores = setup{name: "both cores", redis: true, start: func(ctx context.Context, b *bench, d *deployment) error {
		return d.add(ctx, b.redis, b.cores)
	}}
)

// manyRules has a rule for each ten of the keys, so that all the rules are in use.
func manyRules() []byte {
	rules := []byte("[rules]\n")
	for i := range hotKeys / 10 {
		rules = fmt.Appendf(rules, "\"key:%09d*\" = \"sliding %d %v\"\n", i, quota, hotWindow.Seconds())
	}
	return rules
}

// startScraped has /metrics and RL.TOP read before every turn, far more often than any operator would.
func startScraped(ctx context.Context, b *bench, d *deployment) error {
	port, err := d.reservePort()
	if err != nil {
		return err
	}
	d.beforeEachTurn = func(ctx context.Context) error {
		response, err := http.Get("http://" + port.Addr() + "/metrics")
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close(), d.processes[0].Client.Do(ctx, "RL.TOP").Err())
	}
	return rlserverWith("--http", port.Addr()).start(ctx, b, d)
}
