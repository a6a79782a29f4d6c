// Package rewrite schedules log rewrites, which keep a log of an engine's change
// sets from growing for ever.
//
// A rewrite repeats every key in the log, a few with each change set, so that no
// change set is much longer than usual. When it ends, the log before its start can
// be deleted. It starts only once the log is well over the size of the keys, so it
// adds a bounded share to what is written.
package rewrite

import (
	"time"

	"rlserver/engine"
)

const (
	lookEvery    = 100 * time.Millisecond
	defaultSlack = 32 << 20
	// How long after the last rewrite another starts: for a log that is mostly old
	// values, and for any log that may hold an expired key.
	mostlyStaleAfter = 10 * time.Second
	anyStaleAfter    = time.Hour

	// The pace of a rewrite, unless the log grows faster.
	bytesPerSecond    = 32 << 20
	bytesPerChangeSet = 32 << 10
)

// A Step is the part that a change set plays in a rewrite.
type Step struct {
	// Starts is set for the first change set of one.
	Starts bool
	// Ends is set for the last, which may be the first too. It must be written
	// even if it is empty, and then those before the first are not needed.
	Ends bool
}

// A Schedule decides when a log is rewritten. It is for one goroutine at a time.
type Schedule struct {
	// Slack is how many bytes over one and a half times its keys the log may grow
	// before a rewrite starts at once.
	Slack int

	tx   *engine.Tx
	feed *engine.Feed
	now  func() engine.Instant

	logBytes  int
	rewriting bool
	// Since the last rewrite started: the bytes written, and the bytes of keys repeated.
	written, repeated int
	stale             bool // something was written or has expired since it ended
	expired           int64

	lookedAtBytes                 int
	preparedAt, lookedAt, endedAt engine.Instant
}

// New returns the schedule of a log that has logBytes in it already.
func New(e *engine.Engine, feed *engine.Feed, logBytes int) *Schedule {
	now := e.Now()
	return &Schedule{Slack: defaultSlack, tx: e.NewTx(), feed: feed, now: e.Now, logBytes: logBytes, stale: logBytes > 0, preparedAt: now, endedAt: now}
}

// Rewriting reports whether a rewrite has started and not ended.
func (s *Schedule) Rewriting() bool { return s.rewriting }

// Prepare is called before each change set. During a rewrite it adds up to about
// most bytes of keys to it, or more if it must to keep up: half of what a rewrite
// writes is repeated keys, so the log grows by about twice the keys at any load.
func (s *Schedule) Prepare(most int) (step Step) {
	now := s.now()
	if !s.rewriting && s.due(now) {
		step.Starts, s.rewriting, s.written, s.repeated = true, true, 0, 0
	}
	if s.rewriting {
		paced := min(bytesPerChangeSet+int(now.Sub(s.preparedAt).Seconds()*bytesPerSecond), most)
		bytes := max(paced, s.written-2*s.repeated)
		s.repeated += bytes
		step.Ends = s.feed.Repeat(bytes)
	}
	s.preparedAt = now
	return step
}

// Wrote is called after each change set, with what Prepare returned and its size.
func (s *Schedule) Wrote(step Step, bytes int) {
	s.logBytes += bytes
	s.written += bytes
	s.stale = s.stale || bytes > 0
	if step.Ends {
		s.logBytes, s.lookedAtBytes = s.written, s.written
		s.rewriting, s.stale, s.endedAt = false, !step.Starts, s.preparedAt
	}
}

func (s *Schedule) due(now engine.Instant) bool {
	const emptyChangeSetBytes = 64
	// Statistics take every lock in turn, so they are not read for each change set.
	if now.Sub(s.lookedAt) < lookEvery && s.logBytes < s.lookedAtBytes+s.Slack/8 {
		return false
	}
	stats, age := s.tx.Stats(), now.Sub(s.endedAt)
	s.lookedAt, s.lookedAtBytes = now, s.logBytes
	s.stale, s.expired = s.stale || stats.Expired != s.expired, stats.Expired
	return s.logBytes > stats.Bytes*3/2+s.Slack ||
		s.logBytes > stats.Bytes*2+emptyChangeSetBytes && age >= mostlyStaleAfter ||
		s.stale && age >= anyStaleAfter
}
