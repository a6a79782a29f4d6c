package engine

import (
	"time"

	"golang.org/x/sys/unix"
)

func sinceBoot() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &t) // on macOS this clock runs on during sleep
	return time.Duration(t.Nano())
}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // without it, every restart counts as a reboot
	return id
}
