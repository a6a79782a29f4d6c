package httplimit

import (
	"context"
	"errors"
	"sync"
	"time"

	"rlserver/client"
)

// A refund that meets an outage is sent again until the server answers. That is so
// even if a fallback made the charge, since a call that timed out may yet be run.

const (
	// maxOwedRefunds bounds the queue. The newest are dropped: the charges that did
	// reach the server are those from the start of the outage.
	maxOwedRefunds = 4096
	// refundRetryPause follows each attempt that fails.
	refundRetryPause = 100 * time.Millisecond
)

type owedRefund struct {
	charge
	token    string
	giveUpAt time.Time
}

// owedRefunds is a queue, which has one goroutine while it is not empty.
type owedRefunds struct {
	mu    sync.Mutex
	queue []owedRefund // the first is being sent
}

func (m *Middleware) refundLater(c charge, token string) {
	m.owed.mu.Lock()
	defer m.owed.mu.Unlock()
	if len(m.owed.queue) == maxOwedRefunds {
		return
	}
	refund := owedRefund{c, token, time.Now().Add(refundableFor)}
	m.owed.queue = append(m.owed.queue, refund)
	if len(m.owed.queue) == 1 {
		go m.sendOwedRefunds(refund)
	}
}

func (m *Middleware) sendOwedRefunds(refund owedRefund) {
	ctx := context.Background()
	for more := true; more; {
		_, err := refund.limiter.Settle(ctx, refund.key, refund.token, 0)
		again := errors.Is(err, client.ErrUnavailable) && time.Now().Before(refund.giveUpAt)
		if again {
			time.Sleep(refundRetryPause)
		} else if err != nil {
			m.logRefundError(ctx, err)
		}
		refund, more = m.owed.next(again)
	}
}

// next takes the first refund off the queue, or moves it to the back, where it holds
// up none that are for another server. It returns the one that is then first.
func (o *owedRefunds) next(keepFirst bool) (refund owedRefund, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if keepFirst {
		o.queue = append(o.queue, o.queue[0])
	}
	if o.queue = o.queue[1:]; len(o.queue) == 0 {
		o.queue = nil
		return owedRefund{}, false
	}
	return o.queue[0], true
}
