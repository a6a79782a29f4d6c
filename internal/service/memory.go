package service

import "rlserver/engine"

// minClientBytes is what clients may have in flight however low the cap is, and
// however full: room for the largest value, in a buffer that doubles.
const minClientBytes = 9 << 20

// clientMemory returns how much clients may have in flight, as it changes with the
// keys. It returns nil if the process has no cap.
//
// They get a sixteenth of the cap, and a third of what the keys are not using. The
// rest of that is for the one client that may overdraw, and for garbage.
func clientMemory(processCap int64, keys *engine.Memory) func() int64 {
	if keys.Limit() == 0 {
		return nil
	}
	reserved := max(processCap/16, minClientBytes)
	return func() int64 { return reserved + max(0, keys.Limit()-keys.Used())/3 }
}

// scriptMemory returns the most that a script may allocate under a cap, or zero with none.
func scriptMemory(processCap int64) int64 {
	const least = 32 << 20 // the measure takes in other clients' garbage
	if processCap == 0 {
		return 0
	}
	return max(processCap/4, least)
}
