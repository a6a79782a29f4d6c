package httplimit

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// logInterval is the least time between two log lines of one kind. A wrong
// password or a missing header affects every request alike.
const logInterval = 10 * time.Second

// logThrottles has a throttle for each kind of line, so that none hides another.
type logThrottles struct {
	limiterError, settleError, unknownAddress rate.Sometimes
	ignoredProxy                              rate.Sometimes // once only
}

func newLogThrottles() logThrottles {
	return logThrottles{
		limiterError:   rate.Sometimes{Interval: logInterval},
		settleError:    rate.Sometimes{Interval: logInterval},
		unknownAddress: rate.Sometimes{Interval: logInterval},
	}
}

func (m *Middleware) logger() *slog.Logger { return cmp.Or(m.opts.Logger, slog.Default()) }

func (m *Middleware) logLimiterError(r *http.Request, err error) {
	m.logs.limiterError.Do(func() {
		m.logger().ErrorContext(r.Context(), "httplimit: answering 500, as the limiter failed", "error", err)
	})
}

func (m *Middleware) logSettleError(ctx context.Context, err error) {
	m.logs.settleError.Do(func() {
		m.logger().WarnContext(ctx, "httplimit: a refund or a true cost was not recorded, so the request counts as it was first charged", "error", err)
	})
}

// logUnknownAddress does not suggest another header that the request has, since
// the caller may have written it.
func (m *Middleware) logUnknownAddress(r *http.Request) {
	m.logs.unknownAddress.Do(func() {
		attrs := []any{"peer", r.RemoteAddr}
		if header := m.resolver.Header(); header != "" {
			const shown = 200 // bytes from the end, which is what proxies write
			value := strings.Join(r.Header[header], ", ")
			attrs = append(attrs, "header", header, "value", value[max(0, len(value)-shown):])
		}
		m.logger().WarnContext(r.Context(), "httplimit: no client address found, so such callers share the count ip:unknown; "+
			"check that Identity.Header names the header that your proxy writes", attrs...)
	})
}

// logIfProxyIgnored explains a refusal that many callers may have caused together.
func (m *Middleware) logIfProxyIgnored(r *http.Request, key string) {
	if !strings.HasPrefix(key, addressTag) || !m.resolver.IgnoresProxy(r.RemoteAddr, r.Header) {
		return
	}
	m.logs.ignoredProxy.Do(func() {
		m.logger().WarnContext(r.Context(), "httplimit: refused a peer that looks like a proxy, whose callers all share one count; "+
			"if it is yours, put it in Identity.TrustedRanges, and set Identity.Header to the header that it writes", "peer", r.RemoteAddr)
	})
}
