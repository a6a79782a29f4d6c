package client

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"rlserver/internal/maxclients"
)

// ErrUnavailable marks an outage: the server is down, silent or unable to serve.
var ErrUnavailable = errors.New("rlserver: the server is unavailable")

// An outageError is ErrUnavailable with its cause. It formats its text lazily,
// since every call in an outage makes one and few are printed.
type outageError struct{ cause error }

func (e outageError) Error() string   { return ErrUnavailable.Error() + ": " + e.cause.Error() }
func (e outageError) Unwrap() []error { return []error{ErrUnavailable, e.cause} }

// A timeoutError is how long the server was silent for.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "no reply within " + time.Duration(e).String() }

// outageReplies begin the replies by which a server says that it cannot serve
// for now. Any other error that it sends is taken for the caller's mistake, so
// that no argument can bring about a fallback.
var outageReplies = []string{
	"BUSY ", "CLUSTERDOWN ", "LOADING ", "MASTERDOWN ", "MISCONF ", "NOREPLICAS ", "OOM ", "READONLY ", "TRYAGAIN ",
	"UNCERTAIN ", tooManyClients,
}

const tooManyClients = "max number of clients"

func isOutage(err error) bool {
	if err == nil {
		return false
	}
	return isUnreachable(err) ||
		slices.ContainsFunc(outageReplies, func(start string) bool { return redis.HasErrorPrefix(err, start) })
}

// isMistake reports whether err is the fault of the caller or its configuration.
func isMistake(err error) bool { return err != nil && !isOutage(err) }

func isFull(err error) bool { return redis.HasErrorPrefix(err, "OOM ") }

// didNotRun reports whether err proves that a command has not run and never
// will, for a reason that another node may not have.
func didNotRun(err error) bool {
	if err == nil {
		return false
	}
	_, notConnected := errors.AsType[dialError](err)
	return notConnected && !isMisconfigured(err) || errors.Is(err, maxclients.ErrReached) ||
		redis.HasErrorPrefix(err, "CLUSTERDOWN ") || redis.HasErrorPrefix(err, tooManyClients)
}

// isUnreachable reports whether err means that no reply came, for a reason that
// may pass by itself.
func isUnreachable(err error) bool {
	if err == nil {
		return false
	}
	_, replied := errors.AsType[redis.Error](err)
	return !replied && !isMisconfigured(err)
}

// isMisconfigured reports whether a connection failed because of how it was set up.
func isMisconfigured(err error) bool {
	if err == nil {
		return false
	}
	notRESP := strings.Contains(err.Error(), "redis: can't parse") // it has no type
	return isTLSMistake(err) || notRESP || errors.Is(err, redis.ErrClosed)
}

// isTLSMistake reports whether the two ends disagree on TLS, as they will on
// every connection.
func isTLSMistake(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	alerted := isOp && op.Op == "remote error" // an alert has no type of its own
	return untrusted || notTLS || alerted || redis.HasErrorPrefix(err, "this port speaks TLS")
}

// outageLogInterval is the least time between two warnings of an outage.
const outageLogInterval = 10 * time.Second

// An outageLog warns of an outage while it lasts, and then says that it is over.
type outageLog struct {
	logger   *slog.Logger
	warnings rate.Sometimes
	warned   atomic.Bool
}

func newOutageLog(logger *slog.Logger) *outageLog {
	return &outageLog{logger: logger, warnings: rate.Sometimes{Interval: outageLogInterval}}
}

func (l *outageLog) failed(cause error) {
	l.warnings.Do(func() {
		l.logger.Warn("rlserver: the server is unavailable, so limiters follow their fallback", "cause", cause)
		l.warned.Store(true)
	})
}

func (l *outageLog) served() {
	if l.warned.Load() && l.warned.Swap(false) {
		l.logger.Info("rlserver: the server answers again")
	}
}
