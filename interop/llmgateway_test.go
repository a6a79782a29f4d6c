package interop

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An llmGateway runs examples/llm-gateway. What its keys have used reads as
// requests, tokens, money and leases.
type llmGateway struct{ *exampleApp }

func startLLMGateway(t *testing.T, redisURL func(*exampleApp) string) llmGateway {
	t.Helper()
	dir := copyExample(t, "llm-gateway")
	a := newExampleApp(t, dir)
	a.launch(redisURL(a), "python", filepath.Join(dir, "gateway.py"))
	return llmGateway{a}
}

// completion is a request that the fake model answers with as many words as it has.
func completion(user string, words, maxTokens int) (method, path, body string, header http.Header) {
	body = fmt.Sprintf(`{"prompt":%q,"max_tokens":%d}`, strings.Repeat("word ", words), maxTokens)
	return http.MethodPost, "/", body, http.Header{"Authorization": {"Bearer " + user + "-key"}}
}

// stream returns an answer that is under way.
func (g llmGateway) stream(t *testing.T, user string, words int) io.ReadCloser {
	t.Helper()
	response, err := g.open(completion(user, words, 2000))
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Body
}

func TestLLMGatewayExample(t *testing.T) {
	g := startLLMGateway(t, (*exampleApp).lossyURL)

	t.Run("the estimate is reserved, and the true cost charged", func(t *testing.T) {
		reply := g.send(completion("ada", 3, 500))
		assert.Equal(t, "word\nword\nword\n", reply.body)
		assert.EqualValues(t, 10_000-503, reply.number(t, "X-RateLimit-Remaining-Tokens"))
		assert.EqualValues(t, 59, reply.number(t, "X-RateLimit-Remaining"))
		assert.Equal(t, "1 6 54 0", g.used("key:ada"))
		assert.Equal(t, "1 6 54 0", g.used("org:acme"))
	})

	t.Run("a command whose reply is lost is charged once", func(t *testing.T) {
		g.loseReplies.Store(true)
		defer g.loseReplies.Store(false)
		assert.Equal(t, http.StatusOK, g.send(completion("ada", 3, 500)).status)
		assert.EqualValues(t, 2, g.lostReplies.Load(), "the check and the finish")
		assert.Equal(t, "2 12 108 0", g.used("key:ada"))
	})

	t.Run("too many tokens get a Retry-After only if waiting helps", func(t *testing.T) {
		refusal := g.send(completion("ada", 1, 9999))
		assert.Equal(t, http.StatusTooManyRequests, refusal.status)
		assert.InDelta(t, 55, refusal.number(t, "Retry-After"), 5)
		assert.EqualValues(t, 10_000, refusal.number(t, "X-RateLimit-Limit-Tokens"))
		assert.EqualValues(t, 10_000-12, refusal.number(t, "X-RateLimit-Remaining-Tokens"))

		refusal = g.send(completion("ada", 1, 10_000))
		assert.Equal(t, http.StatusTooManyRequests, refusal.status)
		assert.Empty(t, refusal.header.Values("Retry-After"))
		assert.Equal(t, "2 12 108 0", g.used("key:ada"))
	})

	t.Run("a third stream waits for a caller to hang up", func(t *testing.T) {
		first, second := g.stream(t, "bob", 2000), g.stream(t, "bob", 2000)
		defer second.Close()
		refusal := g.send(completion("bob", 1, 1))
		assert.Equal(t, http.StatusTooManyRequests, refusal.status)
		assert.EqualValues(t, 1, refusal.number(t, "Retry-After"))
		assert.Zero(t, refusal.number(t, "X-RateLimit-Remaining-Concurrent"))

		require.NoError(t, first.Close())
		pollUntil(t, "a lease is free", func() bool { return strings.HasSuffix(g.used("key:bob"), " 1") })
		reply := g.send(completion("bob", 1, 1))
		assert.Equal(t, http.StatusOK, reply.status)
		assert.InDelta(t, 3750, reply.number(t, "X-RateLimit-Remaining-Tokens"), 250,
			"the first pays for its prompt and a few words, and the second still holds 4,000")
	})
}

func TestLLMGatewayExampleInAnOutage(t *testing.T) {
	g := startLLMGateway(t, func(a *exampleApp) string { return a.server.url() })
	ask := func() exampleReply { return g.send(completion("ada", 3, 500)) }
	require.Equal(t, http.StatusOK, ask().status)
	underWay := g.stream(t, "ada", 50)
	defer underWay.Close()

	g.signalServer(syscall.SIGSTOP)
	requireUnavailable(t, 3, ask)
	g.signalServer(syscall.SIGKILL)
	requireUnavailable(t, 3, ask)
	answer, err := io.ReadAll(underWay)
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat("word\n", 50), string(answer))

	g.restartServer()
	pollUntil(t, "the stream is settled", func() bool { return g.used("key:ada") == "2 106 954 0" })
	assert.Equal(t, http.StatusOK, ask().status)
	assert.Equal(t, "3 112 1008 0", g.used("key:ada"))
}
