package resptest

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/internal/freeport"
)

// FreePort returns a loopback port that nothing listens on, and that no other
// test gets until this one ends, so that a server can stop and start on it.
func FreePort(tb testing.TB) string {
	tb.Helper()
	port, err := freeport.Reserve()
	require.NoError(tb, err)
	tb.Cleanup(port.Release)
	return strconv.Itoa(port.Number)
}
