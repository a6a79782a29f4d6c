package interop

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLLMGatewayExampleSettlesThroughAFailover(t *testing.T) {
	failures := make(chan string, 4) // the replies to the next tries of RL.FINISH
	g := startLLMGateway(t, func(a *exampleApp) string {
		return startRelay(t, a.server, func(command []byte, client, upstream net.Conn) {
			if bytes.Contains(command, []byte("RL.FINISH")) && len(failures) > 0 {
				_, _ = io.WriteString(client, "-"+<-failures+" for now\r\n")
				return
			}
			_, _ = upstream.Write(command)
		})
	})

	for _, code := range []string{"UNCERTAIN", "CLUSTERDOWN", "TRYAGAIN", "MISCONF"} {
		failures <- code
	}
	require.Equal(t, http.StatusOK, g.send(completion("ada", 3, 500)).status)
	pollUntil(t, "the request is settled", func() bool { return g.used("key:ada") == "1 6 54 0" })

	failures <- "NOPERM"
	require.Equal(t, http.StatusOK, g.send(completion("ada", 3, 500)).status)
	require.Equal(t, http.StatusOK, g.send(completion("bob", 3, 500)).status)
	pollUntil(t, "a mistake does not hold up the next request", func() bool { return g.used("key:bob") == "1 6 54 0" })
	require.Equal(t, "2 509 7563 1", g.used("key:ada"), "the estimate stays charged")
}
