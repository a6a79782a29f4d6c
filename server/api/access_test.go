package api

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/acl"
	"rlserver/internal/service"
)

const pong = `200 {"result":"PONG"}`

func TestEveryRequestNeedsThePassword(t *testing.T) {
	c := newFixture(t, setup{Config: service.Config{Password: "s3 cr:t"}}).dial().with()
	assert.Equal(t, pong, c.do("GET /ping", "", "Authorization: Bearer s3 cr:t"))
	assert.Contains(t, c.do("GET /ping", ""), `401 {"error":"NOAUTH `)
	assert.Contains(t, c.last.Get("WWW-Authenticate"), "Bearer")
	assert.Equal(t, pong, c.do("GET /ping", "", "authorization: bearer   default:s3 cr:t "))
	assert.Contains(t, c.do("GET /ping", "", "Authorization: Bearer s3"), `401 {"error":"WRONGPASS `)
	assert.Equal(t, pong, c.do("GET /ping?_token=s3+cr%3At", ""))
	assert.Equal(t, pong, c.do("POST /?_token=s3+cr:t", `["PING"]`, "Origin: https://app.example"))
	assert.Contains(t, c.do("GET /ping?_token=s3", ""), `401 {"error":"WRONGPASS `)
}

func TestWithNoPasswordNoWebPageCanSendACommand(t *testing.T) {
	c := newFixture(t, setup{}).dial().with()
	const token = "Authorization: Bearer any"
	assert.Contains(t, c.do("GET /incr/n", ""), "401 ", "an image")
	assert.Contains(t, c.do("GET /incr/n?_token=any", ""), "401 ", "an image")
	assert.Contains(t, c.do("POST /", `["INCR","n"]`, "Content-Type: text/plain"), "401 ", "a form")
	assert.Contains(t, c.do("GET /incr/n", "", "Authorization: Basic YTpi"), "401 ", "a link with a password")
	assert.Contains(t, c.do("GET /incr/n", "", "Authorization: Bearer"), "401 ")
	assert.Contains(t, c.do("OPTIONS /incr/n", "", "Origin: http://page.example", "Access-Control-Request-Headers: authorization"), "405 ")
	assert.Empty(t, c.last.Get("Access-Control-Allow-Origin"))

	// The page's own name now leads to this server.
	c.headers = []string{"Host: page.example:8079", token}
	assert.Contains(t, c.do("POST /incr/n", "", "Origin: http://page.example:8079"), "403 ")
	assert.Contains(t, c.do("POST /incr/n", "", "Origin: null"), "403 ")
	assert.Contains(t, c.do("GET /incr/n", ""), "403 ")
	assert.Equal(t, `200 {"result":null}`, c.do("POST /get/n", ""), "a program may use any name")

	for _, host := range []string{"localhost:8079", "rlserver", "10.0.0.1:8079", "[::1]:8079"} {
		c.headers = []string{"Host: " + host, token}
		assert.Equal(t, pong, c.do("GET /ping", ""), host)
	}
}

func withUsers(t *testing.T, lines string) (f *fixture, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "users.acl")
	require.NoError(t, os.WriteFile(path, []byte(lines), 0o600))
	users := acl.WithPassword("", quiet)
	_, err := users.Open(path)
	require.NoError(t, err)
	return newFixture(t, setup{Config: service.Config{Users: users}}), path
}

func TestUsersOnOneConnectionKeepTheirOwnPermissions(t *testing.T) {
	f, _ := withUsers(t, "user default on >root ~* +@all\nuser app on >pw ~a:* +@ratelimit +incr -multi\nuser open on nopass ~* +ping\n")
	root := f.dial().with("Authorization: Bearer root")
	assert.Equal(t, `200 {"result":1}`, root.do("GET /incr/b:1", ""))
	root.with("Authorization: Bearer app:pw").play([]exchange{
		{"GET /rl.fixed/a:1/5/1m", "", `200 {"result":[1,5,4,`},
		{"GET /rl.fixed/b:1/5/1m", "", `403 {"error":"NOPERM `},
		{"POST /pipeline", `[["INCR","a:2"],["FLUSHALL"]]`, `200 [{"result":1},{"error":"NOPERM `},
		{"POST /multi-exec", `[["INCR","a:2"]]`, `403 {"error":"NOPERM `},
	})
	assert.Equal(t, `200 {"result":"1"}`, root.do("GET /get/a:2", ""), "the transaction's command did not run by itself")
	assert.Contains(t, root.with().do("GET /ping?_token=open:any", ""), "401 ", "a link could send that")
}

func TestAUserWhoIsRemovedDuringAPipelineGetsAWholeResponse(t *testing.T) {
	f, path := withUsers(t, "user default off\nuser app on >pw ~* +@all\n")
	c := f.dial().with("Authorization: Bearer app:pw")
	c.do("POST /set/large", strings.Repeat("v", 1<<20))
	body := array(`["GET","large"]`, 200)
	c.send("POST /pipeline", body, fmt.Sprint("Content-Length: ", len(body)))
	_, err := c.in.Peek(1)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte("user default on >root ~* +@all\n"), 0o600))
	_, err = f.service.Users.Open(path)
	require.NoError(t, err)

	response := c.receive()
	ran, refused := strings.Count(response, `{"result":`), strings.Count(response, `{"error":"NOAUTH the command was not run`)
	assert.Equal(t, 200, ran+refused)
	assert.Positive(t, refused)
	assert.Equal(t, pong, c.with("Authorization: Bearer root").do("GET /ping", ""))
}
