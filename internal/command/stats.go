package command

import (
	"sync/atomic"
	"time"

	"rlserver/engine"
)

// Stats is what a Service has counted.
type Stats struct {
	Commands, UnknownCommands int64
	UnknownByName             map[string]int64
	// ByCommand has the commands that have been run, in the order of the table.
	ByCommand []Usage
	// Errors counts error replies, for each of ErrorCodes. ScriptErrors splits the
	// last of those counts by the codes that scripts made up.
	Errors       [len(ErrorCodes)]int64
	ScriptErrors map[string]int64
	// Hits and Misses count the keys that commands which only read did and did not find.
	Hits, Misses int64
	// InputBytes and OutputBytes are the size of clients' commands and of the replies.
	InputBytes, OutputBytes int64
	// Scripts is how many are compiled.
	Scripts int
}

// A Usage is how much one command has been used.
type Usage struct {
	Name  string
	Calls int64
	// Time is spent running it, any wait for its locks included. For a command that is
	// run often, it is estimated from a sample.
	Time time.Duration
}

const (
	// counterStripes is how many sets of counters there are, so that cores seldom share one.
	counterStripes = 16
	// In each timeEvery, a stripe times timedInARow calls to a command. Reading the clock
	// for every call would slow decisions, and the first of a pipeline alone is not typical.
	timeEvery   = 20 * time.Millisecond
	timedInARow = 16
)

// counters are a Service's counts, but for those that Contexts have yet to post.
type counters struct {
	commands   []*command // by index
	stripes    [counterStripes]counterStripe
	lastStripe atomic.Uint32
	errors     errorCounters
}

type counterStripe struct {
	commands                              []commandCounter // by command.index
	hits, misses, inputBytes, outputBytes atomic.Int64
	_                                     [64]byte // keeps the next stripe off this cache line
}

type commandCounter struct {
	calls, nanos atomic.Int64
	covered      atomic.Int64 // the calls that nanos stands for
	// sampledAt is when the last sample began, and toTime is how many calls it still lacks.
	sampledAt, toTime atomic.Int64
}

func (c *counters) init(table *commandTable) {
	c.commands, c.errors.ofScripts = table.withSubcommands(), make(map[string]*int64)
	for i, cmd := range c.commands {
		cmd.index = i
	}
	for i := range c.stripes {
		c.stripes[i].commands = make([]commandCounter, len(c.commands))
	}
}

func (c *counters) newTally() tally {
	return tally{stripe: &c.stripes[c.lastStripe.Add(1)%counterStripes]}
}

// A tally is what a Context has counted and not yet posted to the shared counters.
// Posting once for a run of calls to one command keeps them off the path of a decision.
type tally struct {
	stripe                  *counterStripe
	cmd                     *command // nil after a post
	calls                   int64
	hits, misses            int64
	inputBytes, outputBytes int64
}

// add counts calls to a command, or with a negative number takes some back.
func (t *tally) add(cmd *command, calls int64) {
	if cmd != t.cmd {
		t.post()
		t.cmd = cmd
	}
	t.calls += calls
}

func (t *tally) post() {
	if t.calls != 0 {
		t.stripe.commands[t.cmd.index].calls.Add(t.calls)
	}
	addUnlessZero(&t.stripe.hits, t.hits)
	addUnlessZero(&t.stripe.misses, t.misses)
	addUnlessZero(&t.stripe.inputBytes, t.inputBytes)
	addUnlessZero(&t.stripe.outputBytes, t.outputBytes)
	*t = tally{stripe: t.stripe}
}

func addUnlessZero(counter *atomic.Int64, n int64) {
	if n != 0 {
		counter.Add(n)
	}
}

// invokeFirst is invoke for the first call since the tally was posted, or had another
// command. It times the call if that is due.
func (c *Context) invokeFirst(call *call) error {
	c.tally.add(call.cmd, 0)
	counter, now := &c.tally.stripe.commands[call.cmd.index], c.now.Sub(engine.Instant{})
	if (now - time.Duration(counter.sampledAt.Load())).Abs() >= timeEvery {
		counter.sampledAt.Store(int64(now))
		counter.toTime.Store(timedInARow)
	} else if counter.toTime.Load() <= 0 {
		return c.invoke(call)
	}
	start := time.Now()
	err := c.invoke(call)
	took := time.Since(start)
	c.tally.post() // so that the next call comes here too
	counter.addTime(took)
	return err
}

// addTime adds a call's time, for itself and for its share of the calls that were not timed.
func (c *commandCounter) addTime(took time.Duration) {
	untimed, sharers := c.calls.Load()-c.covered.Load()-1, c.toTime.Add(-1)+1
	weight := 1 + max(untimed, 0)/max(sharers, 1)
	c.covered.Add(weight)
	c.nanos.Add(weight * int64(took))
}

// countLookups counts the keys that a command has only read as hits and misses. It needs their locks.
func (c *Context) countLookups() {
	if c.cmd.flags&reads == 0 {
		return
	}
	for _, key := range c.keys {
		if c.tx.Found(key) {
			c.tally.hits++
		} else {
			c.tally.misses++
		}
	}
}

// CountInput counts bytes that a front end has read from the client.
func (s *Session) CountInput(bytes int) { s.ctx.tally.inputBytes += int64(bytes) }

// Stats returns the counts so far.
func (s *Service) Stats() Stats {
	stats := Stats{Scripts: s.scripts.Len()}
	stats.UnknownCommands, stats.UnknownByName = s.unknown.counts()
	stats.Errors, stats.ScriptErrors = s.counters.errors.load()
	stripes := &s.counters.stripes
	for i := range stripes {
		stats.Hits += stripes[i].hits.Load()
		stats.Misses += stripes[i].misses.Load()
		stats.InputBytes += stripes[i].inputBytes.Load()
		stats.OutputBytes += stripes[i].outputBytes.Load()
	}
	for _, cmd := range s.counters.commands {
		used := Usage{Name: cmd.String()}
		for i := range stripes {
			used.Calls += stripes[i].commands[cmd.index].calls.Load()
			used.Time += time.Duration(stripes[i].commands[cmd.index].nanos.Load())
		}
		if used.Calls > 0 {
			stats.Commands += used.Calls
			stats.ByCommand = append(stats.ByCommand, used)
		}
	}
	return stats
}
