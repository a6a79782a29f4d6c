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
}

func (l *accessLog) failedLogin(name, client string) {
	const enough = 128
	name, host := name[:min(len(name), enough)], client
	if address, err := netip.ParseAddrPort(client); err == nil {
		host = address.Addr().String()
	}
	if skipped, due := l.logins.admit(subject{name, host}, l.now()); due {
		l.logger.Warn("a client gave a wrong user or password", "user", name, "client", client, "skipped", skipped)
	}
}

func (l *accessLog) denied(d *Denial) {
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
