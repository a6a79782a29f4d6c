package envoy

import (
	"cmp"
	"math"

	"rlserver/engine/limit"
	"rlserver/internal/limiter"
	"rlserver/server/envoy/tree"
)

// maxDurationSeconds is the longest that protobuf's Duration allows, 10,000 years. A bucket
// that has been charged a huge cost can take longer to refill.
const maxDurationSeconds = 315_576_000_000

// respond sets c.response from the results in c.mixed.
func (s *Service) respond(c *call) (err error) {
	r, parts := &c.response, c.mixed.Parts
	r.over = !c.mixed.Allowed
	shown := -1
	for i, rule := range c.rules {
		var st status
		switch {
		case counts(rule):
			st = statusOf(rule, &parts[0])
			// The headers follow the last limit that refuses, or else the first with least left.
			if st.rate.Unit.Valid() && (shown < 0 || st.remaining < r.statuses[shown].remaining || st.over && parts[0].Role == limiter.Required) {
				shown = i
			}
			parts = parts[1:]
		case rule != nil:
			st.remaining = math.MaxUint32
		}
		r.statuses = append(r.statuses, st)
	}
	if s.options.Headers && shown >= 0 {
		r.shown = &r.statuses[shown]
	}
	if s.options.Metadata {
		r.metadata, err = c.dynamicMetadata()
	}
	return err
}

func statusOf(rule *tree.Rule, p *limiter.MixedPart) status {
	if p.NowMs == 0 { // nothing is known of this limit
		return status{}
	}
	const msPerSecond = 1000
	st := status{over: p.Over(), rate: rule.Rate, name: rule.Name}
	st.resetSeconds = uint64(max(0, untilResetMs(rule, p))+msPerSecond-1) / msPerSecond // Envoy would drop a fraction
	st.resetSeconds = min(st.resetSeconds, maxDurationSeconds)
	if p.Decision.Allowed {
		st.remaining = uint32(p.Decision.Remaining)
	}
	return st
}

// untilResetMs is what Envoy tells a refused client to wait.
func untilResetMs(rule *tree.Rule, p *limiter.MixedPart) int64 {
	d := &p.Decision
	switch {
	case rule.Limit.Algorithm == limit.Fixed && (!d.Banned || d.RetryAfterMs == limit.Never):
		_, end := rule.Rate.Window(p.NowMs)
		return end - p.NowMs
	case d.RetryAfterMs == limit.Never:
		return rule.Limit.Window.Milliseconds()
	}
	return cmp.Or(d.RetryAfterMs, d.ResetAtMs-p.NowMs)
}
