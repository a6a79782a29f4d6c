package limit

import (
	"fmt"
	"math"
	"time"
)

// Forever is the length of a ban that has no end.
const Forever time.Duration = math.MaxInt64

// endless is the end of such a ban, and the engine's deadline for a key that has none.
const endless = math.MaxInt64

// ValidateBan reports what is wrong with the length of a ban.
func ValidateBan(length time.Duration) error {
	if err := checkWindow(length); err != nil && length != Forever {
		return fmt.Errorf("invalid duration %v: %w", length, err)
	}
	return nil
}

// Ban refuses every decision for a valid length of time, in place of any earlier ban.
func (s *Set) Ban(length time.Duration, now int64) {
	st := s.open(banID, now)
	if st.end = endless; length != Forever {
		st.end = now + length.Milliseconds()
	}
}

// Unban ends the ban and every lockout, and reports whether there was any.
func (s *Set) Unban(now int64) (had bool) {
	for i := range s.states {
		if st := &s.states[i]; st.id.kind() == shut && now < st.end {
			st.end, had = now, true
		}
	}
	s.dropEnded(now)
	return had
}
