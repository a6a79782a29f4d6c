// Package beat lines up periodic work. On an idle machine, waking a process costs far
// more than the work that it wakes for, so timers should fire together.
package beat

import "time"

// Until returns the time to the next multiple of period on the wall clock. It is
// never more than period, whatever is done to that clock.
func Until(period time.Duration) time.Duration {
	now := time.Now()
	return now.Truncate(period).Add(period).Sub(now)
}
