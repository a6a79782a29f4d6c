package httplimit

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"rlserver/client"
)

// Middlewares that are given no limiter share one embedded client, which lasts
// as long as the process, so a Middleware needs no Close.
var (
	defaultClient   = sync.OnceValues(func() (*client.Client, error) { return client.New(client.Options{}) })
	defaultLimiters atomic.Int64
)

// newDefaultLimiter returns a limiter that shares its counts with no other.
func newDefaultLimiter() (*client.Limiter, error) {
	c, err := defaultClient()
	if err != nil {
		return nil, err
	}
	return c.Limiter(fmt.Sprint("default", defaultLimiters.Add(1)), client.Sliding(60, time.Minute))
}
