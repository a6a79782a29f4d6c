package history

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// What every Account has room for.
const (
	Tokens      = 16 // numbered from 1
	Leases      = 3
	QueuePlaces = 5
)

// An Action is what a Call does to its key.
type Action string

// The actions, with what a Call's N means to each.
const (
	Decide   Action = "decide"   // N is the cost
	Settle   Action = "settle"   // N is the true cost
	Assign   Action = "assign"   // N is the plan's limit, or 0 for no plan
	Override Action = "override" // N is the limit, or 0 for no override
	Ban      Action = "ban"
	Unban    Action = "unban"
	Acquire  Action = "acquire" // N is the holder, below 8
	Release  Action = "release" // N is the holder
	Queue    Action = "queue"   // takes the next place, as a call with DELAY does
)

// A Call is one request about an Account's key.
type Call struct {
	Action      Action
	N           int
	Token       int // or 0. A client does not use one again once it has tried to settle it
	Peek, Force bool
	// OwnLimit is set for a call that goes by no rule, plan or override, as Envoy's do.
	OwnLimit int
	// RuleLimits are equal, unless the rule was being changed during the call.
	RuleLimits [2]int
}

// An Outcome is what a Call was told.
type Outcome struct {
	// Uncertain is set if the call may have taken effect, or may yet.
	Uncertain bool
	// OK is the verdict of a decision, or whether Settle or Release found its token or
	// holder. For any other action it is true.
	OK bool
	// VerdictOnly is set if the reply has no numbers.
	VerdictOnly      bool
	Limit, Remaining int
	Place            int // in the queue, from 0
}

// An Account is the history of one key that has a count, tokens, a plan, an override,
// a ban, leases and a queue. None of them may end by itself during the history, so the
// model needs no clock. It is safe for concurrent use.
type Account struct {
	mu         sync.Mutex
	operations []porcupine.Operation
	uncertain  int
}

// origin is what the times of operations are counted from.
var origin = time.Now()

// Add notes a call that has just ended. via is only for the text of Check's error.
func (a *Account) Add(via string, sent time.Time, c Call, o Outcome) {
	a.AddBetween(via, sent, time.Now(), c, o)
}

// AddBetween notes a call that took effect between two times.
func (a *Account) AddBetween(via string, from, to time.Time, c Call, o Outcome) {
	op := porcupine.Operation{Input: c, Output: o, Call: int64(from.Sub(origin)), Return: int64(to.Sub(origin)), Metadata: via}
	a.mu.Lock()
	defer a.mu.Unlock()
	if o.Uncertain {
		op.Return = math.MaxInt64 // it may be placed after all others, which is as if it had not run
		a.uncertain++
	}
	a.operations = append(a.operations, op)
}

// Uncertain returns how many outcomes are. Each can double the time that Check takes.
func (a *Account) Uncertain() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.uncertain
}

// Check returns an error, with the history, unless one key that took the calls one
// at a time could have given all the outcomes.
func (a *Account) Check() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	result, info := porcupine.CheckOperationsVerbose(accounts, a.operations, 0)
	if result == porcupine.Ok {
		return nil
	}
	var explained []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(explained) {
			explained = order
		}
	}
	lines := make([]string, len(a.operations))
	for i, op := range a.operations {
		lines[i] = fmt.Sprintf("%9.4f to %9.4f s, step %3d: %v %+v: %+v", time.Duration(op.Call).Seconds(),
			time.Duration(op.Return).Seconds(), slices.Index(explained, i), op.Metadata, op.Input, op.Output)
		lines[i] = zeroFields.ReplaceAllString(lines[i], "")
	}
	slices.Sort(lines)
	return fmt.Errorf("no order of these calls explains them; the best leaves out those of step -1:\n%s", strings.Join(lines, "\n"))
}

var zeroFields = regexp.MustCompile(`\w+:(0|false)\b ?`)

var accounts = porcupine.Model{
	Init: func() any { return account{} },
	Step: func(state, input, output any) (bool, any) {
		a, c, got := state.(account), input.(Call), output.(Outcome)
		// An uncertain call gets the higher limit: under the lower it does the same, or nothing.
		ruleLimit := max(c.RuleLimits[0], c.RuleLimits[1])
		if slices.Contains(c.RuleLimits[:], got.Limit) {
			ruleLimit = got.Limit
		}
		want := a.apply(c, ruleLimit)
		return got.Uncertain || got == want || got.VerdictOnly && got.OK == want.OK, a
	},
}

// An account is the model of a key.
type account struct {
	used, plan, override, queued int
	banned                       bool
	holders                      uint8            // a bit for each
	reserved                     [Tokens + 1]int8 // the cost of each token that is not settled
}

func (a *account) apply(c Call, ruleLimit int) Outcome {
	ok := true
	switch c.Action {
	case Decide:
		return a.decide(c, cmp.Or(c.OwnLimit, a.override, a.plan, ruleLimit))
	case Acquire:
		return a.acquire(c)
	case Queue:
		return a.queue(c)
	case Settle:
		if ok = a.reserved[c.Token] > 0; ok {
			a.used += c.N - int(a.reserved[c.Token])
			a.reserved[c.Token] = 0
		}
	case Assign:
		a.plan = c.N
	case Override:
		a.override = c.N
	case Ban:
		a.banned = true
	case Unban:
		a.banned = false
	case Release:
		ok = a.holders&(1<<c.N) != 0
		a.holders &^= 1 << c.N
	}
	return Outcome{OK: ok}
}

func (a *account) decide(c Call, limit int) Outcome {
	repeated := a.reserved[c.Token] > 0
	ok := !a.banned && (repeated || a.used+c.N <= limit)
	if (ok || c.Force) && !c.Peek && !repeated {
		a.used += c.N
		if c.Token != 0 {
			a.reserved[c.Token] = int8(c.N)
		}
	}
	return a.decision(ok, limit, a.used)
}

func (a *account) acquire(c Call) Outcome {
	with := a.holders | 1<<c.N
	ok := !a.banned && (c.Peek || bits.OnesCount8(with) <= Leases)
	if ok && !c.Peek {
		a.holders = with
	}
	return a.decision(ok, Leases, bits.OnesCount8(a.holders))
}

func (a *account) decision(ok bool, limit, used int) Outcome {
	if a.banned {
		return Outcome{Limit: limit}
	}
	return Outcome{OK: ok, Limit: limit, Remaining: max(0, limit-used)}
}

func (a *account) queue(c Call) Outcome {
	if a.banned || a.queued == QueuePlaces {
		return Outcome{}
	}
	place := a.queued
	if !c.Peek {
		a.queued++
	}
	return Outcome{OK: true, Place: place}
}
