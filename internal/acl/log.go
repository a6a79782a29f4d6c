package acl

import (
	"log/slog"
	"net/netip"
	"sync"
	"time"
)

// In each logPeriod, at most linesPerPeriod failed logins are logged, and as many
// denials. A repeat is only counted, so one client that keeps trying hides no other.
const (
	logPeriod      = 10 * time.Second
	linesPerPeriod = 20
)

// An accessLog tells the operator who was turned away. It is safe for concurrent use.
type accessLog struct {
	logger          *slog.Logger
	now             func() time.Time
	logins, denials throttle

	mu       sync.Mutex
	refusals Refusals
}

// Refusals counts what every front end has turned away since the server started.
type Refusals struct{ Logins, Commands, Keys, Channels int64 }

// Refusals returns the counts so far.
func (u *Users) Refusals() Refusals {
	u.log.mu.Lock()
	defer u.log.mu.Unlock()
	return u.log.refusals
}

// LogDenial counts a call that was refused, and tells the operator unless that would flood the log.
func (u *Users) LogDenial(d *Denial) { u.log.denied(d) }

func (l *accessLog) failedLogin(name, client string) {
	l.count(&l.refusals.Logins)
	const enough = 128
	name, host := name[:min(len(name), enough)], client
	if address, err := netip.ParseAddrPort(client); err == nil {
		host = address.Addr().String()
	}
	if skipped, due := l.logins.admit(subject{name, host}, l.now()); due {
		l.logger.Warn("a client gave a wrong user or password", "user", name, "client", client, "skipped", skipped)
	}
}

func (l *accessLog) count(counter *int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*counter++
}

func (l *accessLog) denied(d *Denial) {
	switch d.Reason {
	case DeniedCommand:
		l.count(&l.refusals.Commands)
	case DeniedKey:
		l.count(&l.refusals.Keys)
	case DeniedChannel:
		l.count(&l.refusals.Channels)
	}
	skipped, due := l.denials.admit(subject{d.user.name, d.cmd.name}, l.now())
	if !due {
		return
	}
	attrs := []any{"user", d.user.name, "command", d.cmd.name}
	if d.Reason != DeniedCommand {
		attrs = append(attrs, string(d.Reason), d.Object)
	}
	l.logger.Warn("a user was denied a command; if its limiter fails open, it is not limiting", append(attrs, "skipped", skipped)...)
}

// A subject is what makes a line new: a user, and a client's host or a command.
type subject struct{ user, detail string }

type throttle struct {
	mu      sync.Mutex
	start   time.Time // of this period
	logged  map[subject]bool
	skipped int
}

// admit reports whether a line is due, and if so how many were skipped since the last.
func (t *throttle) admit(s subject, now time.Time) (skipped int, due bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.start) >= logPeriod {
		t.start, t.logged = now, make(map[subject]bool)
	}
	if t.logged[s] || len(t.logged) == linesPerPeriod {
		t.skipped++
		return 0, false
	}
	t.logged[s] = true
	skipped, t.skipped = t.skipped, 0
	return skipped, true
}
