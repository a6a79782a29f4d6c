package budget

import (
	"slices"
	"time"
)

const (
	reapEvery = 100 * time.Millisecond
	// patience is how long a client may hold much and give nothing back, while others need memory.
	patience = 2 * time.Second
	// With more than crowd clients waiting it is less, or the last would wait for minutes.
	crowd           = 16
	crowdedPatience = patience / 4
)

// watch starts, or restarts, the time for which an account may hoard. It is called with p.mu held.
func (p *Pool) watch(a *Account) {
	p.hoarders[a] = time.Now()
	if p.reaper == nil {
		p.reaper = time.AfterFunc(reapEvery, p.reap)
	}
}

// unwatchIfSmall is called with p.mu held. An overdraft holds up others whatever its size.
func (p *Pool) unwatchIfSmall(a *Account) {
	if a.held.Load() < hoardBytes && a != p.overdrawn {
		delete(p.hoarders, a)
	}
}

// reap drops the largest of the clients that have run out of patience, until
// what they held makes up for what is missing. It runs only while there are hoarders.
func (p *Pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant() // the limit may have risen, or an overdraft have ended unnoticed
	missing := p.used.Load() - p.limit()
	for _, w := range p.queue {
		missing += w.bytes
	}
	if p.short.Swap(false) {
		missing = max(missing, 1)
	}
	allowed := patience
	if len(p.queue) > crowd {
		allowed = crowdedPatience
	}
	var stalled []*Account
	for a, since := range p.hoarders {
		if a.Closed() {
			missing -= a.held.Load() // that is about to come back
		} else if a.drop != nil && time.Since(since) >= allowed && !a.serving.Load() && !p.isWaiting(a) {
			stalled = append(stalled, a)
		}
	}
	slices.SortFunc(stalled, func(a, b *Account) int { return int(b.held.Load() - a.held.Load()) })
	for ; missing > 0 && len(stalled) > 0; stalled = stalled[1:] {
		missing -= stalled[0].held.Load()
		stalled[0].close()
		stalled[0].drop()
	}
	if len(p.hoarders) > 0 {
		p.reaper.Reset(reapEvery)
	} else {
		p.reaper = nil
	}
}
