// Package logging keeps clients from flooding the log.
package logging

import (
	"bytes"
	"log"
	"log/slog"
	"sync"
	"time"
)

// Throttled logs each message at most once in ten seconds. It is safe for concurrent use.
type Throttled struct {
	logger *slog.Logger
	mu     sync.Mutex
	last   map[string]time.Time
}

// NewThrottled returns a Throttled that writes to logger.
func NewThrottled(logger *slog.Logger) *Throttled {
	return &Throttled{logger: logger, last: make(map[string]time.Time)}
}

// Warn logs message, which must be a constant, with slog's attributes.
func (l *Throttled) Warn(message string, attrs ...any) {
	l.mu.Lock()
	due := time.Since(l.last[message]) >= Period
	if due {
		l.last[message] = time.Now()
	}
	l.mu.Unlock()
	if due {
		l.logger.Warn(message, attrs...)
	}
}

// Standard returns a logger for a library that wants one. Each line becomes the
// "error" of a warning with this message.
func (l *Throttled) Standard(message string) *log.Logger { return log.New(lines{l, message}, "", 0) }

type lines struct {
	to      *Throttled
	message string
}

func (w lines) Write(line []byte) (int, error) {
	w.to.Warn(w.message, "error", string(bytes.TrimSpace(line)))
	return len(line), nil
}
