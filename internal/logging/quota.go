package logging

import (
	"sync"
	"time"
)

// Period is the time in which a Quota allows its number of lines.
const Period = 10 * time.Second

// A Quota lets a number of lines into the log in each Period, and counts the rest.
// It is safe for concurrent use.
type Quota struct {
	// Lines is how many are allowed in a Period.
	Lines int

	mu            sync.Mutex
	start         time.Time // of this Period
	subjects      map[string]bool
	used, skipped int
}

// Admit reports whether a line may be logged, and if so how many were skipped since
// the last. A subject that is not empty gets only one line in a Period.
func (q *Quota) Admit(subject string, now time.Time) (skipped int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now.Sub(q.start) >= Period {
		q.start, q.subjects, q.used = now, make(map[string]bool), 0
	}
	if q.used == q.Lines || subject != "" && q.subjects[subject] {
		q.skipped++
		return 0, false
	}
	q.subjects[subject] = true
	q.used++
	skipped, q.skipped = q.skipped, 0
	return skipped, true
}
