package httplimit

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/client"
	"rlserver/internal/limitheader"
)

func TestStreamingWorksThroughTheWrapper(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		m := newMiddleware(t, Options{Limiter: frozenClient(t).MustLimiter("p", client.Sliding(5, "1m")), RefundIf: StatusIs(http.StatusOK)})
		server := httptest.NewUnstartedServer(m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)))
			gone := w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
			_, _ = io.WriteString(w, "first\n")
			w.(http.Flusher).Flush()
			<-gone
		})))
		server.EnableHTTP2 = http2
		server.StartTLS()
		resp, err := server.Client().Get(server.URL)
		require.NoError(t, err)
		line, _ := bufio.NewReader(resp.Body).ReadString('\n')
		assert.Equal(t, "first\n", line)
		assert.Equal(t, "5", resp.Header.Get(limitheader.Remaining))
		assert.NoError(t, resp.Body.Close())
		server.Close()
	}
}

func TestCopyChoosesAStatusOnlyIfItWrites(t *testing.T) {
	m := newMiddleware(t, Options{Limiter: frozenClient(t).MustLimiter("p", client.Sliding(5, "1m")), RefundIf: StatusIs(http.StatusOK)})
	send := func(src io.Reader) *httptest.ResponseRecorder {
		return get(m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if _, err := w.(io.ReaderFrom).ReadFrom(src); err != nil {
				w.WriteHeader(http.StatusBadGateway)
			}
		})))
	}
	body := strings.Repeat("0123456789", 200)
	w := send(strings.NewReader(body))
	assert.Equal(t, body, w.Body.String())
	assert.Equal(t, "5 of 5", quotaOf(w))

	w = send(iotest.ErrReader(io.ErrUnexpectedEOF))
	assert.Equal(t, http.StatusBadGateway, w.Code)
	assert.Equal(t, "4 of 5", quotaOf(w))
}
