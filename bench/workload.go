//go:build linux

package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
)

//go:embed baseline/*.lua
var baselines embed.FS

// quota is the limit in a workload, unless it has limits of its own.
const quota = 100

// A workload is one way of asking a server for a decision.
type workload struct {
	name    string
	request preparation
	// read returns the decision in a reply.
	read func(reply []int64) (allowed bool, remaining int64, err error)
	// check takes the place of read where replies are no decisions.
	check func(reply []int64) bool
	// limits and cost take the place of read where decisions have another limit or
	// cost than quota and 1. Key number k has limits[k % len(limits)], a multiple of cost.
	limits []int64
	cost   int64
	// constantReply takes the place of read for a server that ignores what it is asked.
	constantReply string
	// audit looks in the server after a round, for what replies do not show. calls is by key.
	audit func(ctx context.Context, p *proc.Process, calls []uint32) error
	// pipeline takes the place of the round's, unless it is zero.
	pipeline int
	// stored is set if the keys have to hold a value beforehand.
	stored bool
	// decays is set if what was used starts to count for less within a window.
	decays bool
}

var (
	rlSliding = workload{name: "RL.SLIDING", request: native("RL.SLIDING"), read: readDecision}
	rlCounter = workload{name: "RL.COUNTER", request: native("RL.COUNTER"), read: readDecision, decays: true}
	rlFixed   = workload{name: "RL.FIXED", request: native("RL.FIXED"), read: readDecision}
	// The bucket refills less than one token in a round, so its ledger is exact.
	rlBucket = workload{name: "RL.BUCKET", request: plain(fmt.Sprint("RL.BUCKET ", load.Key, " ", quota, " 1d")), read: readDecision}
	rlCheck  = workload{name: "RL.CHECK", request: plain("RL.CHECK " + load.Key), read: readDecision}
	rlAll    = workload{name: "RL.ALL of three", read: readVerdict, request: windowed(
		"RL.ALL a%[1]s SLIDING %[2]d %[3]ds AND b%[1]s FIXED %[2]d %[3]ds AND c%[1]s COUNTER %[2]d %[3]ds")}
	allLua     = workload{name: "all.lua", request: script("all.lua", load.Unique, "a", "b", "c"), read: readVerdict}
	slidingLua = workload{name: "sliding.lua", request: script("sliding.lua", load.Unique), read: readDecision}
	counterLua = workload{name: "counter.lua", request: script("counter.lua", ""), read: readDecision, decays: true}
	fixedLua   = workload{name: "fixed.lua", request: script("fixed.lua", ""), read: readDecision}
	increx     = workload{name: "INCREX", request: windowed("INCREX %s UBOUND %d EX %d ENX"), read: readIncrex}
)

// The commands that limiter libraries send.
var (
	incr  = workload{name: "INCR", request: plain("INCR " + load.Key), read: readCount}
	get   = workload{name: "GET", request: plain("GET " + load.Key), check: equals(int64(len(load.Unique))), stored: true}
	setEx = workload{name: "SET EX", request: plain("SET " + load.Key + " " + load.Unique + " EX 3600"), check: equals()}

	multiLog = workload{name: "MULTI", read: readMultiLog, request: plain(
		"MULTI",
		"ZREMRANGEBYSCORE "+load.Key+" 0 1000000000000",
		"ZADD "+load.Key+" 179"+load.Unique+" "+load.Unique,
		"ZCARD "+load.Key,
		"PEXPIRE "+load.Key+" 3600000",
		"EXEC",
	)}
)

// A preparation gets a server ready, and returns what to send it.
type preparation func(ctx context.Context, p *proc.Process, window time.Duration) (*load.Request, error)

func plain(commands ...string) preparation {
	return func(context.Context, *proc.Process, time.Duration) (*load.Request, error) {
		return load.NewRequest(commands...), nil
	}
}

func equals(want ...int64) func([]int64) bool {
	return func(reply []int64) bool { return slices.Equal(reply, want) }
}

// readCount decides as an application would, from a count of all its calls.
func readCount(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 1 {
		return false, 0, errors.New("not a count")
	}
	return reply[0] <= quota, max(0, quota-reply[0]), nil
}

func readMultiLog(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 4 || reply[0] != 0 || reply[1] != 1 || reply[3] != 1 {
		return false, 0, errors.New("not one member added")
	}
	return readCount(reply[2:3])
}

// windowed is plain for a format that takes the key, the limit and the window in seconds.
func windowed(format string) preparation {
	return func(_ context.Context, _ *proc.Process, window time.Duration) (*load.Request, error) {
		return load.NewRequest(fmt.Sprintf(format, load.Key, quota, window/time.Second)), nil
	}
}

func native(command string) preparation { return windowed(command + " %s %d %ds") }

// script calls a baseline script. Its KEYS are the key with each prefix, or the key alone if there are none.
func script(file, extra string, prefixes ...string) preparation {
	keys := fmt.Sprint(max(1, len(prefixes)), " ", strings.Join(prefixes, load.Key+" "), load.Key)
	return func(ctx context.Context, p *proc.Process, window time.Duration) (*load.Request, error) {
		sha, err := loadBaseline(ctx, p, file)
		return load.NewRequest(fmt.Sprintf("EVALSHA %s %s %d %d %s", sha, keys, quota, window.Milliseconds(), extra)), err
	}
}

func loadBaseline(ctx context.Context, p *proc.Process, file string) (sha string, err error) {
	source, err := baselines.ReadFile("baseline/" + file)
	if err != nil {
		return "", err
	}
	return p.Client.ScriptLoad(ctx, string(source)).Result()
}

func readDecision(reply []int64) (allowed bool, remaining int64, err error) {
	return readDecisionOn(quota, reply)
}

func readDecisionOn(limit int64, reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 5 || reply[0]&^1 != 0 || reply[1] != limit || (reply[0] == 1) != (reply[3] == 0) || reply[4] <= 0 {
		return false, 0, errors.New("not a decision")
	}
	return reply[0] == 1, reply[2], nil
}

func readVerdict(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 4*5 {
		return false, 0, errors.New("not a verdict and three decisions")
	}
	return readDecision(reply[:5])
}

func readIncrex(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 2 {
		return false, 0, errors.New("not a value and an increment")
	}
	return reply[1] == 1, quota - reply[0], nil
}
