package api

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
