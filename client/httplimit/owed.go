package httplimit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"rlserver/client"
)

// A refund or a finish that meets an outage is sent again until the server answers,
// even if a fallback made the charge, since a call that timed out may yet be run.

const (
	// maxOwed bounds the queue. The newest are dropped: the charges that did
	// reach the server are those from the start of the outage.
	maxOwed = 4096
	// retryPause follows each attempt that fails.
	retryPause = 100 * time.Millisecond
)

var errTooManyOwed = fmt.Errorf("%d others are already waiting for the server to come back", maxOwed)

type owedSettlement struct {
	send     func() error
	giveUpAt time.Time
}

// owedSettlements is a queue, which has one goroutine while it is not empty.
type owedSettlements struct {
	mu    sync.Mutex
	queue []owedSettlement // the first is being sent
}

func (m *Middleware) settleLater(send func() error) {
	m.owed.mu.Lock()
	defer m.owed.mu.Unlock()
	if len(m.owed.queue) == maxOwed {
		m.logSettleError(context.Background(), errTooManyOwed)
		return
	}
	owed := owedSettlement{send, time.Now().Add(refundableFor)}
	m.owed.queue = append(m.owed.queue, owed)
	if len(m.owed.queue) == 1 {
		go m.sendOwed(owed)
	}
}

func (m *Middleware) sendOwed(owed owedSettlement) {
	ctx := context.Background()
	for more := true; more; {
		err := owed.send()
		again := errors.Is(err, client.ErrUnavailable) && time.Now().Before(owed.giveUpAt)
		if again {
			time.Sleep(retryPause)
		} else if err != nil {
			m.logSettleError(ctx, err)
		}
		owed, more = m.owed.next(again)
	}
}

// next takes the first settlement off the queue, or moves it to the back, where it holds
// up none that are for another server. It returns the one that is then first.
func (o *owedSettlements) next(keepFirst bool) (owed owedSettlement, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if keepFirst {
		o.queue = append(o.queue, o.queue[0])
	}
	if o.queue = o.queue[1:]; len(o.queue) == 0 {
		o.queue = nil
		return owedSettlement{}, false
	}
	return o.queue[0], true
}
