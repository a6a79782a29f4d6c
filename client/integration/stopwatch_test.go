//go:build unix

package integration

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
)

// floodOfABusyApplication makes the client's first calls while each turn in the
// run queue takes longer than the timeout.
func floodOfABusyApplication(t *testing.T, p *process, limiter func(client.Options) *client.Limiter) {
	p.start()
	l := limiter(client.Options{Timeout: client.DefaultTimeout})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))

	var (
		over              atomic.Bool
		spinners, callers sync.WaitGroup
		admitted          atomic.Int64
		degraded          atomic.Int64
	)
	for range 8 { // Go lets each run for 10 to 20 ms at a time
		spinners.Go(func() {
			for !over.Load() {
				continue
			}
		})
	}
	for range 2048 { // two full batches
		callers.Go(func() {
			d, err := l.Allow(t.Context(), "k", client.Cost(200))
			if assert.NoError(t, err) && d.Allowed {
				admitted.Add(1)
			}
			if d.Degraded {
				degraded.Add(1)
			}
		})
	}
	callers.Wait()
	over.Store(true)
	spinners.Wait()
	assert.Equal(t, int64(5), admitted.Load())
	assert.Zero(t, degraded.Load())
}

// applicationStopped stops this process for longer than the timeout, during a
// call. The server, which was holding the call up, resumes just after it.
func applicationStopped(t *testing.T, p *process, limiter func(client.Options) *client.Limiter) {
	p.start()
	l := limiter(client.Options{Timeout: 4 * brief})
	served(t, l, "k")
	p.pause()
	const script = `sleep 0.1; kill -STOP $0; sleep 1.1; kill -CONT $0; sleep 0.02; kill -CONT $1`
	stopper := exec.CommandContext(t.Context(), "sh", "-c", script, strconv.Itoa(os.Getpid()), strconv.Itoa(p.Cmd.Process.Pid))
	require.NoError(t, stopper.Start())
	assert.NoError(t, allow(t, l, "k").Cause)
	require.NoError(t, stopper.Wait())
}
