package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// A charger is a client that charges two keys at once, and notes what it was told.
type charger struct {
	name       string
	sent, told int
	toldAt     []time.Time // for each of the last len(toldAt) that it was told
}

func (w *charger) chargeUntilCutOff(c *resptest.Client) {
	const pipeline = 8
	batch := strings.Repeat(resptest.Encode(strings.Fields(
		fmt.Sprintf("RL.ALL a:%s SLIDING 1000000000 1h AND b:%[1]s FIXED 1000000000 1h", w.name))...), pipeline)
	for {
		w.sent += pipeline
		if _, err := io.WriteString(c.Conn, batch); err != nil {
			return
		}
		for range pipeline {
			if reply, err := c.TryReceive(); err != nil || reply.Kind != '*' {
				return
			}
			w.told, w.toldAt = w.told+1, append(w.toldAt, time.Now())
		}
	}
}

func (w *charger) toldBefore(t time.Time) int {
	told := w.told
	for i := len(w.toldAt) - 1; i >= 0 && !w.toldAt[i].Before(t); i-- {
		told--
	}
	return told
}

func used(t *testing.T, c *resptest.Client, line string) int {
	t.Helper()
	remaining, err := strconv.Atoi(c.Call(strings.Fields(line + " 1000000000 1h PEEK")...).Items[2].Text)
	require.NoError(t, err)
	return 1e9 - remaining
}

func TestWhatComesBackAfterASignalUnderLoad(t *testing.T) {
	for name, c := range map[string]struct {
		signal        syscall.Signal
		sync          string
		load, mayLose time.Duration
	}{
		"a clean stop":   {syscall.SIGTERM, "1h", 200 * time.Millisecond, 0},
		"kill -9 always": {syscall.SIGKILL, "always", 200 * time.Millisecond, 0},
		"kill -9 in 1s":  {syscall.SIGKILL, "1s", 1800 * time.Millisecond, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			dir, port := filepath.Join(t.TempDir(), "new"), resptest.FreePort(t)
			chargers := []*charger{{name: "w"}, {name: "x"}, {name: "y"}, {name: "z"}}
			var safeAt time.Time
			for run := 0; ; run++ {
				p := start(t, "--port", port, "--dir", dir, "--sync", c.sync)
				auditor := p.Dial("tcp", loopback(port))
				for _, w := range chargers {
					kept := used(t, auditor, "RL.SLIDING a:"+w.name)
					require.Equal(t, kept, used(t, auditor, "RL.FIXED b:"+w.name), "part of a group came back")
					require.GreaterOrEqual(t, kept, w.toldBefore(safeAt))
					require.LessOrEqual(t, kept, w.sent)
					*w = charger{name: w.name, sent: kept, told: kept}
				}
				if run == 2 {
					assert.Positive(t, chargers[0].told)
					return
				}

				var load sync.WaitGroup
				for _, w := range chargers {
					client := p.Dial("tcp", loopback(port))
					load.Go(func() { w.chargeUntilCutOff(client) })
				}
				time.Sleep(c.load)
				safeAt = time.Now().Add(-c.mayLose)
				require.NoError(t, p.Process.Signal(c.signal))
				load.Wait()
				if p.ExitCode(); c.mayLose == 0 {
					safeAt = time.Now()
				}
			}
		})
	}
}

// This follows docs/operations.md.
func TestBackingUpAndRestoring(t *testing.T) {
	dir, elsewhere, port := t.TempDir(), filepath.Join(t.TempDir(), "copy"), resptest.FreePort(t)
	running := start(t, "--port", port, "--dir", dir).Dial("tcp", loopback(port))
	running.Do("RL.SLIDING k 1000000000 1h COST 15")
	require.Equal(t, "+OK", running.Do("SAVE"))
	running.Do("RL.SLIDING k 1000000000 1h")
	require.NoError(t, os.CopyFS(elsewhere, os.DirFS(filepath.Join(dir, "backup"))))

	port = resptest.FreePort(t)
	second := start(t, "--port", port, "--dir", dir)
	assert.Equal(t, 1, second.ExitCode())
	assert.Contains(t, second.Log(), "is in use")
	assert.Equal(t, 15, used(t, start(t, "--port", port, "--dir", elsewhere).Dial("tcp", loopback(port)), "RL.SLIDING k"))
}
