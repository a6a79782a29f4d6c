package httplimit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/client"
)

func TestPageSaysHowLongToWait(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		time.Millisecond:             "in 1 second.",
		41500 * time.Millisecond:     "in 42 seconds.",
		14*time.Minute + time.Second: "in 15 minutes.",
		24 * time.Hour:               "in 24 hours.",
		7 * 24 * time.Hour:           "in 7 days.",
		client.Forever:               "Trying again will not help.",
	} {
		limiter := frozenClient(t).MustLimiter("p", client.Sliding(1, "1m"))
		assert.NoError(t, limiter.Ban(t.Context(), "ip:192.0.2.1", wait))
		assert.Contains(t, get(newMiddleware(t, Options{Limiter: limiter}).Wrap(hello), "Accept: text/html").Body.String(), want)
	}
}
