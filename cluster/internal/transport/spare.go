package transport

import (
	"time"

	"rlserver/internal/beat"
)

// Of three voters, a commit needs the leader and the faster follower. While the leader is
// busy, the slower follower is sent its entries in larger steps, so that many rounds share
// one write and one sync there. The "cluster" table of bench shows the gain.
//
// Raft sends a follower nothing new until its last call has returned, so that call returns
// late. It does so only if the other follower has already acknowledged the same entries: no
// commit waits for it, and the two are never both held. If the faster follower then stalls
// or dies, one commit waits for up to sparePeriod, and the roles change.
const (
	sparePeriod = 8 * time.Millisecond
	// A follower that is more than maxSpareLag entries behind is catching up, and is not held.
	maxSpareLag = 8
)

// A logPosition is an index in the log of a term's leader.
type logPosition struct{ term, index uint64 }

// acknowledge records that a follower has entries through a position, and reports whether
// it is spare: the other follower was there first, and is not far ahead.
func (e *Endpoint) acknowledge(at logPosition) (spare bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	furthest := &e.acknowledged
	if at.term > furthest.term || at.term == furthest.term && at.index > furthest.index {
		*furthest = at
		return false
	}
	return at.term == furthest.term && furthest.index-at.index <= maxSpareLag
}

// holdIfSpare is called when a follower has accepted a request, before Raft hears of that.
func (e *Endpoint) holdIfSpare(request *message) {
	if len(request.entries) > 0 && e.acknowledge(logPosition{request.term, request.lastIndex()}) && e.replica.MayHoldSpare() {
		time.Sleep(beat.Until(sparePeriod)) // all groups resume together, and so share a round
	}
}
