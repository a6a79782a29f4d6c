//go:build !linux && !darwin

package engine

import "time"

// Here Go's monotonic clock is used alone, and every restart counts as a reboot.

func sinceBoot() time.Duration { return 0 }
func bootID() string           { return "" }
