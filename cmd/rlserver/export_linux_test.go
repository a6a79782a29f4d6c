package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"rlserver/internal/resptest"
)

// onTerminal runs a shell's command line, in which $0 is rlserver, and returns what the terminal shows.
func onTerminal(t *testing.T, line string) (shown string, exitCode int) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer screen.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", line, os.Args[0])
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.TempDir(), []string{"TEST_RUNS_MAIN=1"}, terminal, terminal, terminal
	require.NoError(t, cmd.Start())
	require.NoError(t, terminal.Close())
	var text strings.Builder
	_, _ = io.Copy(&text, screen) // a terminal ends with an error
	_ = cmd.Wait()                // see the exit code
	return text.String(), cmd.ProcessState.ExitCode()
}

func TestATerminalGetsAProgressBarAndNoExport(t *testing.T) {
	port := resptest.FreePort(t)
	start(t, "--port", port).Dial("tcp", loopback(port)).Do("SET k v")
	url := " redis://" + loopback(port)

	shown, code := onTerminal(t, `"$0" export`+url)
	assert.Contains(t, shown, "not written to a terminal")
	assert.Equal(t, 1, code)

	shown, code = onTerminal(t, `"$0" import`+url)
	assert.Contains(t, shown, "nothing to import")
	assert.Equal(t, 1, code)

	shown, code = onTerminal(t, `"$0" export`+url+` > file && "$0" import`+url+` < file`)
	assert.Regexp(t, `(?s)exporting +\d+%.*\rexported 1 key.*importing +\d+%.*\rimported 1 key`, shown)
	assert.Zero(t, code)
}
