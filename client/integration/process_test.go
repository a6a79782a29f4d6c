//go:build unix

package integration

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/resptest"
)

// A process is the real rlserver, which keeps its address across restarts.
type process struct {
	*resptest.Process
	t             *testing.T
	program, port string
	flags         []string
}

func (p *process) addr() string { return "127.0.0.1:" + p.port }

func (p *process) start() {
	p.Process = resptest.Start(p.t, exec.CommandContext(p.t.Context(), p.program, append([]string{"--port", p.port}, p.flags...)...))
	require.Regexp(p.t, `^(\+PONG|-NOAUTH)`, p.Dial("tcp", p.addr()).Do("PING"))
}

func (p *process) signal(s syscall.Signal) { require.NoError(p.t, p.Cmd.Process.Signal(s)) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	p.ExitCode()
}

// pause returns once the process has stopped, which is later than the signal.
func (p *process) pause() {
	p.signal(syscall.SIGSTOP)
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(p.Cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	}
	require.NoError(p.t, err)
}

// buildOnce builds the server in scratchDir.
var buildOnce = sync.OnceValues(func() ([]byte, error) {
	return exec.CommandContext(context.Background(), "go", "build", "-pgo=off", "-buildvcs=false", "-o", scratchDir, "rlserver/cmd/rlserver").CombinedOutput()
})

func buildServer(t *testing.T) (program string) {
	t.Helper()
	out, err := buildOnce()
	require.NoError(t, err, "%s", out)
	return filepath.Join(scratchDir, "rlserver")
}

func TestRealServer(t *testing.T) {
	program := buildServer(t)
	for name, scenario := range map[string]func(*testing.T, *process, func(client.Options) *client.Limiter){
		"started late":                startedLate,
		"killed and restarted":        killedAndRestarted,
		"restarted between calls":     restartedBetweenCalls,
		"flood of a busy application": floodOfABusyApplication,
		"application stopped":         applicationStopped,
		"paused and resumed":          pausedAndResumed,
	} {
		t.Run(name, func(t *testing.T) {
			eachConnection(t, func(t *testing.T, to func(string, client.Options) *client.Client) {
				p := &process{t: t, program: program, port: resptest.FreePort(t)}
				scenario(t, p, func(opts client.Options) *client.Limiter {
					return to(p.addr(), opts).MustLimiter("p", client.Sliding(1000, "1h"))
				})
			})
		})
	}
}

// requireOutage makes calls that would take 100 s if each waited out its timeout.
func requireOutage(t *testing.T, l *client.Limiter) {
	t.Helper()
	start := time.Now()
	for range 100 * time.Second / brief {
		d := allow(t, l, "k")
		require.True(t, d.Allowed)
		require.ErrorIs(t, d.Cause, client.ErrUnavailable)
		require.Less(t, time.Since(start), patience)
	}
}

func startedLate(t *testing.T, p *process, limiter func(client.Options) *client.Limiter) {
	l := limiter(client.Options{Timeout: brief})
	requireOutage(t, l)
	p.start()
	assert.Equal(t, int64(1000), served(t, l, "k").Remaining, "nothing is replayed")
}

func killedAndRestarted(t *testing.T, p *process, limiter func(client.Options) *client.Limiter) {
	var log logBuffer
	p.start()
	l := limiter(client.Options{Timeout: brief, Logger: log.logger()})
	served(t, l, "k")
	p.kill()
	requireOutage(t, l)
	p.start()
	assert.Equal(t, int64(1000), served(t, l, "k").Remaining, "nothing is replayed")
	assert.Regexp(t, "WARN.*unavailable.*\n.*INFO.*answers again", log.String())
}

func restartedBetweenCalls(t *testing.T, p *process, limiter func(client.Options) *client.Limiter) {
	p.start()
	l := limiter(client.Options{})
	allow(t, l, "k")
	p.kill()
	p.start()
	assert.NoError(t, allow(t, l, "k").Cause, "the first call is decided")
}

func pausedAndResumed(t *testing.T, p *process, limiter func(client.Options) *client.Limiter) {
	p.start()
	l := limiter(client.Options{Timeout: brief})
	served(t, l, "k")
	p.pause()
	requireOutage(t, l)
	p.signal(syscall.SIGCONT)
	assert.GreaterOrEqual(t, served(t, l, "k").Remaining, int64(999), "only the call that was on its way can count")
}
