package service

import (
	"slices"
	"sync"
	"time"

	"rlserver/engine"
	"rlserver/rules"
)

// sampleEvery is how often a history is brought up to date while no status page is open.
const sampleEvery = 10 * time.Second

// A history turns counts that only rise into what happened lately. So a page that
// has just been opened can tell a trouble of this minute from one of last week,
// and no decision has to read a clock for it. It is safe for concurrent use.
type history struct {
	mu    sync.Mutex
	rises map[event]rise
	// marks are the rules' counts at the start of each of the last minutes, oldest first.
	marks    [engine.TopMinutes]map[string]engine.Outcomes
	markedAt time.Time
}

// An event is something that is counted when it goes wrong.
type event struct {
	kind eventKind
	name string // of an unknown command
}

type eventKind int

const (
	outOfMemory eventKind = iota
	clientRejected
	crossSlot
	unknownCommand
)

// A rise is an event's count, and when it was first seen to be that high.
type rise struct {
	count int64
	at    time.Time
}

// sample notes the counts as they are now.
func (h *history) sample(now time.Time, events map[event]int64, inForce []*rules.Rule) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.rises == nil {
		h.rises, h.markedAt = make(map[event]rise), now
	}
	for e, count := range events {
		if count > h.rises[e].count {
			h.rises[e] = rise{count, now}
		}
	}
	if now.Sub(h.markedAt) >= time.Minute {
		copy(h.marks[:], h.marks[1:])
		h.marks[len(h.marks)-1], h.markedAt = outcomesOf(inForce), now
	}
}

// since returns the names of the events of one kind that have happened after a time, in order.
func (h *history) since(kind eventKind, after time.Time) (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for e, last := range h.rises {
		if e.kind == kind && last.at.After(after) {
			names = append(names, e.name)
		}
	}
	slices.Sort(names)
	return names
}

// recentOutcomes returns what each rule has decided in the last engine.TopMinutes,
// by pattern. It leaves out the rules that have never decided anything.
func (h *history) recentOutcomes(inForce []*rules.Rule) map[string]engine.Outcomes {
	h.mu.Lock()
	oldest := h.marks[0]
	h.mu.Unlock()
	recent := outcomesOf(inForce)
	for pattern, now := range recent {
		// A rule that left the file and came back has started again from zero.
		if then := oldest[pattern]; now.Admitted >= then.Admitted && now.Refused >= then.Refused && now.WouldRefuse >= then.WouldRefuse {
			recent[pattern] = engine.Outcomes{Admitted: now.Admitted - then.Admitted, Refused: now.Refused - then.Refused, WouldRefuse: now.WouldRefuse - then.WouldRefuse}
		}
	}
	return recent
}

func outcomesOf(inForce []*rules.Rule) map[string]engine.Outcomes {
	outcomes := make(map[string]engine.Outcomes)
	for _, rule := range inForce {
		if o := rule.Outcomes(); o != (engine.Outcomes{}) {
			outcomes[rule.Pattern] = o
		}
	}
	return outcomes
}
