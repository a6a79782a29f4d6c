package acl

import (
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"rlserver/internal/logging"
)

// linesPerPeriod is how many failed logins are logged in a logging.Period, and as many
// denials. A repeat is only counted, so one client that keeps trying hides no other.
const linesPerPeriod = 20

// An accessLog tells the operator who was turned away. It is safe for concurrent use.
type accessLog struct {
	logger *slog.Logger
	now    func() time.Time
	// Names that no user has get a quota of their own, so that a client cannot hide its
	// guesses at a real user's password among them.
	wrongPasswords, wrongNames, denials logging.Quota

	mu       sync.Mutex
	refusals Refusals
}

func newAccessLog(logger *slog.Logger) *accessLog {
	l := &accessLog{logger: logger, now: time.Now}
	l.wrongPasswords.Lines, l.wrongNames.Lines, l.denials.Lines = linesPerPeriod, linesPerPeriod, linesPerPeriod
	return l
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

func (l *accessLog) failedLogin(name string, exists bool, client string) {
	l.count(&l.refusals.Logins)
	const enough = 128
	name, host := name[:min(len(name), enough)], client
	if address, err := netip.ParseAddrPort(client); err == nil {
		host = address.Addr().String()
	}
	quota := &l.wrongNames
	if exists {
		quota = &l.wrongPasswords
	}
	if skipped, due := quota.Admit(host+" "+name, l.now()); due {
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
	skipped, due := l.denials.Admit(d.user.name+" "+d.cmd.name, l.now())
	if !due {
		return
	}
	attrs := []any{"user", d.user.name, "command", d.cmd.name}
	if d.Reason != DeniedCommand {
		attrs = append(attrs, string(d.Reason), d.Object)
	}
	l.logger.Warn("a user was denied a command; if its limiter fails open, it is not limiting", append(attrs, "skipped", skipped)...)
}
