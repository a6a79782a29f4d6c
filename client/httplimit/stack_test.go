package httplimit

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/client"
)

func TestRefusalWaitsForAnOuterLimitThatIsExhausted(t *testing.T) {
	for _, tc := range []struct {
		outer client.Limit
		wait  time.Duration
		field string
	}{
		{client.Sliding(2, "1m"), 55 * time.Second, `"outer";r=0;t=55;a=0;w=55`},
		{client.Bucket(2, "1m"), 25 * time.Second, `"outer";r=0;t=25;a=0;w=25`},
		{client.Sliding(2, "6s"), 5 * time.Second, `"inner";r=0;t=5;a=0;w=5`},
		{client.Sliding(3, "1m"), 5 * time.Second, `"inner";r=0;t=5;a=0;w=5`},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newClient(t, client.Options{})
			h := newMiddleware(t, Options{Limiter: c.MustLimiter("inner", client.Sliding(1, "10s")), IETFHeaders: true}).Wrap(hello)
			h = newMiddleware(t, Options{Limiter: c.MustLimiter("outer", tc.outer), HeadersOnRefusalOnly: true}).Wrap(h)
			get(h)
			time.Sleep(5 * time.Second)
			header := get(h).Header()
			assert.Equal(t, tc.wait.String(), header.Get("Retry-After")+"s", tc.outer)
			assert.Equal(t, tc.field, header.Get("RateLimit"), tc.outer)
			time.Sleep(tc.wait)
			assert.Equal(t, http.StatusOK, get(h).Code, tc.outer)
		})
	}
}
