package interop

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// pipeline sends n commands, a thousand at a time, and counts the replies by their first word.
func pipeline(c *resptest.Client, n int, command func(i int) []string) map[string]int {
	counts := make(map[string]int)
	for from := 0; from < n; from += 1000 {
		var step resptest.Step
		for i := from; i < min(n, from+1000); i++ {
			step.Commands = append(step.Commands, command(i))
		}
		for _, reply := range c.Play(step) {
			counts[strings.Fields(reply)[0]]++
		}
	}
	return counts
}

// The server gets a file system of 64 MiB, in namespaces of its own, and the test fills it.
func TestAReallyFullDisk(t *testing.T) {
	for _, sync := range []string{"always", "100ms"} {
		t.Run(sync, func(t *testing.T) {
			dir, port := t.TempDir(), resptest.FreePort(t)
			cmd := exec.CommandContext(t.Context(), "sh", "-c", `mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"`,
				dir, rlserver, "--port", port, "--dir", dir+"/counts", "--sync", sync)
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
				UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
			}
			p := resptest.Start(t, cmd)
			c := p.Dial("tcp", "127.0.0.1:"+port)
			c.Do("PING")
			inside := fmt.Sprintf("/proc/%d/root%s", p.Process.Pid, dir)
			status := func(want string) func() bool {
				return func() bool { return strings.Contains(c.Do("INFO persistence"), "aof_last_write_status:"+want) }
			}

			require.ErrorIs(t, os.WriteFile(inside+"/filler", make([]byte, 64<<20), 0o600), syscall.ENOSPC)
			const keys = 250_000 // more than Pebble has set aside
			replies := pipeline(c, keys, func(i int) []string { return []string{"RL.FIXED", fmt.Sprint("key:", i), "1", "1h"} })
			require.Eventually(t, status("err"), resptest.Patience, 10*time.Millisecond)
			assert.Contains(t, p.Log(), "no space left on device")
			assert.Equal(t, keys, replies["[1"]+replies["-MISCONF"])
			assert.Equal(t, sync == "always", replies["-MISCONF"] > 0)

			require.NoError(t, os.Remove(inside+"/filler"))
			require.Eventually(t, status("ok"), resptest.Patience, 10*time.Millisecond)
			require.Equal(t, "+OK", c.Do("SAVE"))
			copied, port := t.TempDir(), resptest.FreePort(t)
			require.NoError(t, os.CopyFS(copied, os.DirFS(inside+"/counts/backup")))
			restored := resptest.Start(t, exec.CommandContext(t.Context(), rlserver, "--port", port, "--dir", copied)).Dial("tcp", "127.0.0.1:"+port)
			assert.Equal(t, c.Do("DBSIZE"), restored.Do("DBSIZE"))
			assert.Regexp(t, `^\[0 `, restored.Do(fmt.Sprintf("RL.FIXED key:%d 1 1h", max(0, replies["[1"]-1))))
		})
	}
}

func TestTheProcessStaysNearTheCapInAFlood(t *testing.T) {
	long := strings.Repeat("x", 3000)
	for name, c := range map[string]struct {
		keys    int
		command func(key string) []string
	}{
		"small keys": {2_500_000, func(key string) []string { return []string{"RL.SLIDING", key, "5", "1h"} }},
		"tokens":     {1_200_000, func(key string) []string { return []string{"RL.FIXED", key, "5", "1h", "ID", key} }},
		"strings":    {60_000, func(key string) []string { return []string{"SET", key, long} }},
	} {
		t.Run(name, func(t *testing.T) {
			port := resptest.FreePort(t)
			p := resptest.Start(t, exec.CommandContext(t.Context(), rlserver, "--port", port, "--dir", t.TempDir(), withCap))
			client := p.Dial("tcp", "127.0.0.1:"+port)
			client.Do("RL.FIXED spent 1 1h")
			replies := pipeline(client, c.keys, func(i int) []string { return c.command(fmt.Sprint("key:", i)) })
			assert.Positive(t, replies["-OOM"])
			assert.Equal(t, fmt.Sprint(1+c.keys-replies["-OOM"]), client.Do("DBSIZE"))
			assert.Regexp(t, `^\[0 `, client.Do("RL.FIXED spent 1 1h"))

			assert.Less(t, peakMiB(t, p), capMiB*4/3)
		})
	}
}
