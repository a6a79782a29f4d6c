package httplimit

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"rlserver/internal/limitheader"
)

// A reverse proxy adds the upstream service's limit headers to ours. This file
// reduces them to one value each. Ours come first, and the upstream's last.

// A quota is what one set of headers says is left, and until when.
type quota struct{ remaining, reset int64 }

// unreadable is the quota of malformed headers. It is looser than any other.
var unreadable = quota{remaining: math.MaxInt64}

func (q quota) tighterThan(other quota) bool {
	return q.remaining < other.remaining || q.remaining == other.remaining && q.reset > other.reset
}

// mergeHeaders keeps the tightest of the limits that h reports. If the upstream
// refused the request, it keeps the upstream's.
func mergeHeaders(h http.Header, refused bool) {
	reports, fields := len(h[limitheader.Remaining]), len(h[ietfHeader])
	if reports <= 1 && fields <= 1 {
		return
	}
	kept := tightest(reports, refused, func(i int) quota { return legacyQuota(h, i) })
	reported := legacyQuota(h, kept)
	keepValue(h, kept, limitheader.Limit, limitheader.Remaining, limitheader.Reset)
	if fields == 0 {
		return
	}

	kept = tightest(fields, refused, func(i int) quota { return ietfQuota(h[ietfHeader][i]) })
	// If only the looser limit sent IETF fields, they would contradict the others.
	if reported.remaining < ietfQuota(h[ietfHeader][kept]).remaining {
		kept = fields
	}
	keepValue(h, kept, ietfHeader, ietfPolicyHeader)
}

// tightest returns the index of the quota to report, out of n.
func tightest(n int, refused bool, quotaAt func(int) quota) int {
	if last := max(0, n-1); refused && quotaAt(last) != unreadable {
		return last
	}
	best := 0
	for i := 1; i < n; i++ {
		if quotaAt(i).tighterThan(quotaAt(best)) {
			best = i
		}
	}
	return best
}

// keepValue leaves each header with its ith value, and removes one that has none.
func keepValue(h http.Header, i int, names ...string) {
	for _, name := range names {
		if values := h[name]; i < len(values) {
			h[name] = values[i : i+1 : i+1]
		} else {
			delete(h, name)
		}
	}
}

// legacyQuota reads the ith values of the X-RateLimit headers.
func legacyQuota(h http.Header, i int) quota {
	remaining, ok := intValue(h[limitheader.Remaining], i)
	if !ok {
		return unreadable
	}
	reset, _ := intValue(h[limitheader.Reset], i)
	return quota{remaining, reset}
}

func intValue(values []string, i int) (n int64, ok bool) {
	if i >= len(values) {
		return 0, false
	}
	n, err := strconv.ParseInt(values[i], 10, 64)
	return n, err == nil && n >= 0
}

// ietfParameter matches a parameter of RateLimit, under the names of either draft.
// It also matches a quoted string, so that the text inside one is skipped.
var ietfParameter = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|; *(?:[ra]=(\d{1,15})|[tw]=(\d{1,15}))`)

// ietfQuota reads a line of RateLimit. Of several items, it takes the least
// remaining and the longest window.
func ietfQuota(line string) quota {
	q := unreadable
	for _, match := range ietfParameter.FindAllStringSubmatch(line, -1) {
		if remaining, ok := intValue(match, 1); ok {
			q.remaining = min(q.remaining, remaining)
		}
		if window, ok := intValue(match, 2); ok {
			q.reset = max(q.reset, window)
		}
	}
	return q
}

// moveLimitHeaders moves the limit headers of src to dst.
func moveLimitHeaders(dst, src http.Header) {
	for _, name := range []string{limitheader.Limit, limitheader.Remaining, limitheader.Reset, ietfHeader, ietfPolicyHeader} {
		if values := src[name]; values != nil {
			dst[name] = append(dst[name], values...)
			delete(src, name)
		}
	}
}

// retryAfter reads Retry-After, which is a number of seconds or a date.
func retryAfter(h http.Header) (wait time.Duration, ok bool) {
	if seconds, ok := intValue(h[limitheader.RetryAfter], 0); ok {
		return time.Duration(min(seconds, math.MaxInt64/int64(time.Second))) * time.Second, true
	}
	date, err := http.ParseTime(h.Get(limitheader.RetryAfter))
	return time.Until(date), err == nil
}
