package cluster

import (
	"context"
	"math/rand/v2"
	"reflect"
	"time"
)

// pollHold is how long a poll waits for the report to change. The rest of silentAfter is left for the network.
const pollHold = 400 * time.Millisecond

// A reportVersion is the node's report as of one tick.
type reportVersion struct {
	polled
	replaced chan struct{} // closed when there is a newer version
}

// polled is the reply to a poll. Report is nil if the caller has that version already.
type polled struct {
	Version uint64
	Report  *Report
}

// pollCall takes the version of the report that the caller has, or zero, and waits for another.
// So news travels at once, and an idle cluster encodes no reports.
var pollCall = declareCall("poll", func(n *Node, ctx context.Context, have uint64) (polled, error) {
	if latest := n.latestReport.Load(); latest.Version == have {
		select {
		case <-latest.replaced:
		case <-ctx.Done():
		case <-time.After(pollHold):
			return polled{Version: have}, nil
		}
	}
	return n.latestReport.Load().polled, nil
})

// publishReport offers the node's report to its peers, if it has changed. Only the node's loop calls it, after Start.
func (n *Node) publishReport() {
	last, report := n.latestReport.Load(), n.report()
	if last != nil && reflect.DeepEqual(last.Report, report) {
		return
	}
	// Versions are random, so that those from before a restart are not taken for current.
	n.latestReport.Store(&reportVersion{polled{rand.Uint64() | 1, report}, make(chan struct{})})
	n.news.Store(true)
	if last != nil {
		close(last.replaced)
	}
}
