package engine

import "time"

// A pacer keeps a long job from holding a core for more than a moment. It
// counts from the first yield.
//
// runtime.Gosched would not do: the scheduler picks the job up again before it
// polls the network, and on one core requests would wait for the 10 ms tick.
type pacer struct {
	resumed    time.Time
	work, rest time.Duration // if not zero, in place of paceWork and paceRest
}

const (
	paceWork = 400 * time.Microsecond
	paceRest = 50 * time.Microsecond
)

// transferPacer is for exports and imports, which keep the Feed busy too. Two jobs
// with the short rest would take turns, and leave no pause in which to poll.
func transferPacer() pacer { return pacer{work: time.Millisecond, rest: time.Millisecond} }

// yield lets others run if the job has had its turn. Call it with no lock held.
func (p *pacer) yield() {
	if p.resumed.IsZero() {
		p.resumed = time.Now()
	} else if time.Since(p.resumed) >= max(p.work, paceWork) {
		time.Sleep(max(p.rest, paceRest))
		p.resumed = time.Now()
	}
}
