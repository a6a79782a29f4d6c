package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/internal/service"
	"rlserver/persist"
)

const base64Header = "Upstash-Encoding: base64"

func TestEveryFormOfACommandSharesOneCount(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	c.play([]exchange{
		{"POST /", `["RL.SLIDING", "ada", 9, "1m"]`, `200 {"result":[1,9,8,0,1798761660000]}`},
		{"GET /rl.sliding/ada/9/1m", "", `200 {"result":[1,9,7,0,1798761660000]}`},
		{"PUT //RL.SLIDING/ada/9/1m/", "", `200 {"result":[1,9,6,`},
		{"POST /rl.sliding/ada/9?COST=2", "1m", `200 {"result":[1,9,4,`},
		{"GET /rl.sliding/ada/9/1m?PEEK&COST=0", "", `200 {"result":[1,9,4,`},
		{"POST /", "\uFEFF [ \"rl.sliding\",\r\n\t\"ada\", \"9\", \"1m\" ]\r\n", `200 {"result":[1,9,3,`},
		{"POST //Pipeline/", `[["RL.SLIDING","ada",9,"1m"]]`, `200 [{"result":[1,9,2,0,1798761660000]}]`},
		{"POST /multi-exec", `[["RL.SLIDING","ada",9,"1m"]]`, `200 [{"result":[1,9,1,0,1798761660000]}]`},
		{"GET http://localhost/rl.sliding/%61da/9/1m", "", `200 {"result":[1,9,0,`},
	})
	assert.Equal(t, "no-store", c.last.Get("Cache-Control"))
	assert.Equal(t, "application/json", c.last.Get("Content-Type"))
	c.send("POST /", "d\r\n[\"RL.SLIDING\"\r\ne\r\n,\"ada\",9,\"1m\"]\r\n0\r\n\r\n", "Transfer-Encoding: chunked")
	assert.Equal(t, `200 {"result":[0,9,0,60000,1798761660000]}`, c.receive())
}

func TestArgumentsArriveAsTheyWereSent(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	c.play([]exchange{
		{"POST /", `["ECHO", 9223372036854775807]`, `200 {"result":"9223372036854775807"}`},
		{"POST /", `["ECHO", -0.10000000000000000001e+21]`, `200 {"result":"-0.10000000000000000001e+21"}`},
		{"POST /", `["ECHO", true]`, `200 {"result":"true"}`},
		{"POST /", `["ECHO", ""]`, `200 {"result":""}`},
		{"POST /", `["ECHO", "a\"\\\/\r\n\u0000\u00e9\ud83d\ude00"]`, `200 {"result":"a\"\\/\r\n\u0000é😀"}`},
		{"POST /", `["ECHO", "half\ud83d"]`, `200 {"result":"half` + "\uFFFD" + `"}`},
		{"POST /", `["INCRBY", "n", 9223372036854775807]`, `200 {"result":9223372036854775807}`},
		{"GET /echo/a%2Fb+c%20%25%3F", "", `200 {"result":"a/b+c %?"}`},
		{"GET /echo/100%25", "", `200 {"result":"100%"}`},
		{"GET /echo/{a}%2F|é", "", `200 {"result":"{a}/|é"}`},
		{"GET /echo//", "", `200 {"result":""}`},
		{"POST /rpush/list/.././/x?b=1+2&a&c=%26;&_token=t", `["body"]`, `200 {"result":10}`},
		{"GET /lrange/list/0/-1", "", `200 {"result":["..",".","","x","[\"body\"]","b","1 2","a","c","&;"]}`},
	})
}

func TestReplies(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	nested := `["EVAL", "return {1, {'a', {}}, false, {ok='OK'}, {err='BAD thing'}}", 0]`
	c.play([]exchange{
		{"POST /set/%FF", "\xff\x00ok", `200 {"result":"OK"}`},
		{"GET /get/%FF", "", `200 {"result":"` + "\uFFFD" + `\u0000ok"}`},
		{"GET /get/%FE", "", `200 {"result":null}`},
		{"POST /", nested, `200 {"result":[1,["a",[]],null,"OK",{"error":"BAD thing"}]}`},
	})
	c.play([]exchange{
		{"GET /set/k/OK", "", `200 {"result":"OK"}`},
		{"GET /get/k", "", `200 {"result":"T0s="}`},
		{"GET /ping", "", `200 {"result":"UE9ORw=="}`},
		{"GET /get/%FF", "", `200 {"result":"/wBvaw=="}`},
		{"POST /", nested, `200 {"result":[1,["YQ==",[]],null,"T0s=",{"error":"BAD thing"}]}`},
		{"POST /multi-exec", `[["SET","k","v"],["GET","k"],["INCR","k"]]`, `200 [{"result":"OK"},{"result":"dg=="},{"error":"ERR value is not`},
	}, base64Header)
	c.play([]exchange{
		{"POST /multi-exec", `[["PING"]]`, `200 [{"result":"PONG"}]`},
		{"GET /incr/k", "", "400 -ERR value is not"},
		{"POST /pipeline", `[["MGET","k","none"],["PING"],[]]`, "200 *2\r\n$1\r\nv\r\n$-1\r\n+PONG\r\n-ERR the command is empty\r\n"},
	}, "Upstash-Response-Format: RESP2")
	assert.Equal(t, "application/octet-stream", c.last.Get("Content-Type"))

	assert.Contains(t, c.do("GET /ping", "", "Upstash-Encoding: hex"), `400 {"error":"ERR Upstash-Encoding can only be base64`)
	assert.Contains(t, c.do("GET /ping", "", "Upstash-Response-Format: xml"), "can be json or resp2")
	assert.Contains(t, c.do("GET /ping", "", "Upstash-Response-Format: resp2", base64Header), "only for JSON")
}

func TestALargeReplyIsWholeInEveryFormat(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	value := strings.Repeat("é\n€😀x", 30_000) // of 11 bytes, so that pieces end everywhere in it
	quoted, err := json.Marshal(value)
	require.NoError(t, err)
	require.Equal(t, `200 {"result":"OK"}`, c.do("POST /", fmt.Sprintf(`["SET","k",%s]`, quoted)))
	for header, want := range map[string]string{
		"Accept: */*":                    "200 " + array(`{"result":`+string(quoted)+`}`, 2),
		base64Header:                     "200 " + array(`{"result":"`+base64.StdEncoding.EncodeToString([]byte(value))+`"}`, 2),
		"Upstash-Response-Format: resp2": "200 " + strings.Repeat(fmt.Sprintf("$%d\r\n%s\r\n", len(value), value), 2),
	} {
		same := want == c.do("POST /pipeline", array(`["GET","k"]`, 2), header)
		assert.True(t, same, header)
	}
}

func TestABadRequestRunsNothing(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	c.play([]exchange{
		{"GET /", "", `400 {"error":"ERR there is no command`},
		{"POST /", `INCR n`, `400 {"error":"ERR the body is not JSON at byte 0: `},
		{"POST /", `["INCR","n"`, `400 {"error":"ERR the body is not JSON at byte 11: `},
		{"POST /", `["INCR","n",]`, `400 {"error":"ERR the body is not JSON`},
		{"POST /", `["INCR","n"]["INCR","n"]`, `400 {"error":"ERR the body goes on after its JSON array, at byte 12"}`},
		{"POST /", `{"INCR":"n"}`, `400 {"error":"ERR the body must be one JSON array`},
		{"POST /", `[["INCR","n"]]`, `400 {"error":"ERR the body must be one JSON array`},
		{"POST /", `[]`, `400 {"error":"ERR the command is empty"}`},
		{"POST /", `["INCR",null]`, `400 {"error":"ERR an argument is null`},
		{"POST /", `["SET","n",{"a":1}]`, `400 {"error":"ERR an argument is an array or an object`},
		{"POST /", "[\"INCR\",\"\xff\"]", `400 {"error":"ERR the body is not UTF-8`},
		{"POST /?EX=5", `["SET","n",1]`, `400 {"error":"ERR the query has 'EX'`},
		{"GET /set/n/1?EX=%zz", "", `400 {"error":"ERR cannot read the query`},
		{"POST /pipeline", ``, `400 {"error":"ERR the body must be a JSON array of commands`},
		{"POST /pipeline", `["INCR","n"]`, `400 {"error":"ERR the body must be a JSON array of commands`},
		{"POST /pipeline", `[["INCR","n"],["INCR"`, `400 {"error":"ERR the body is not JSON`},
		{"POST /pipeline", `[["INCR","n"],` + strings.Repeat("[", 20_000), `400 {"error":"ERR the body is not JSON`},
		{"POST /multi-exec", `[["INCR","n"],["INCR",null]]`, `400 {"error":"ERR command 2: an argument is null`},
		{
			"POST /multi-exec", `[["INCR","n"],["INCR"],["NONE"]]`,
			`400 {"error":"EXECABORT Transaction discarded because of command 2: ERR wrong number of arguments for 'incr' command"}`,
		},
		{"GET /none", "", `400 {"error":"ERR unknown command 'none'"}`},
		{"DELETE /incr/n", "", `405 {"error":"ERR send commands with`},
	})
	assert.Equal(t, "GET, HEAD, POST, PUT", c.last.Get("Allow"))
	assert.Contains(t, c.do("POST /set/n", "1", "Content-Encoding: gzip"), "415 ")
	assert.Equal(t, `200 {"result":0}`, c.do("GET /dbsize", ""))
}

func TestOneBadCommandLeavesTheRestOfItsPipeline(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	var got []struct {
		Result int
		Error  string
	}
	response := c.do("POST /pipeline", array(`["INCR","n"],["INCR",null],["INCR","n"],[],["INCR"],["SET","n",[1]]`, 20))
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(response, "200 ")), &got))
	require.Len(t, got, 120)
	count := 0
	for i, outcome := range got {
		if want := []string{"", "null", "", "empty", "wrong number", "an array"}[i%6]; want != "" {
			assert.Contains(t, outcome.Error, want)
		} else {
			count++
			assert.Equal(t, count, outcome.Result)
		}
	}
	assert.Equal(t, "200 []", c.do("POST /pipeline", "[]"))
	assert.Equal(t, "200 []", c.do("POST /multi-exec", "[]"))
}

func TestNoRequestChangesWhatTheNextFinds(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	c.do("GET /set/k/v", "")
	for _, command := range []string{
		`["SELECT",1]`, `["multi"]`, `["EXEC"]`, `["DISCARD"]`, `["WATCH","k"]`, `["UNWATCH"]`, `["HELLO",3]`, `["AUTH","default","x"]`,
		`["SUBSCRIBE","c"]`, `["PSUBSCRIBE","*"]`, `["RESET"]`, `["QUIT"]`, `["CLIENT","SetName","x"]`, `["CLIENT","TRACKING","ON","OPTIN"]`,
	} {
		const refused = "changes a connection"
		assert.Contains(t, c.do("POST /", command), refused)
		assert.Regexp(t, "^400 .*"+refused, c.do("POST /pipeline", `[["DEL","k"],`+command+`,["FLUSHDB"]]`))
		assert.Regexp(t, "^400 .*"+refused, c.do("POST /multi-exec", `[["DEL","k"],`+command+`]`))
	}
	c.play([]exchange{
		{"GET /select/1", "", "400 "},
		{"GET /select/0", "", `200 {"result":"OK"}`},
		{"POST /", `["EVAL","return redis.call('SELECT',1)",0]`, `200 {"result":"OK"}`},
		{"GET /get/k", "", `200 {"result":"v"}`},
		{"POST /multi-exec", `[["DEL","k"],["NONE"]]`, "400 "},
		{"GET /get/k", "", `200 {"result":"v"}`},
	})
	assert.Contains(t, c.do("POST /pipeline", `[["CLIENT","SETINFO","LIB-NAME","mine"],["CLIENT","INFO"]]`), "lib-name=mine")
	assert.NotContains(t, c.do("GET /client/list", ""), "mine")
}

// This fails when a command is added that changes a connection, until checkStateless knows it.
func TestNoCommandInTheTableChangesTheSession(t *testing.T) {
	c := newFixture(t, setup{}).dial()
	var names struct{ Result []string }
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(c.do("GET /command/list", ""), "200 ")), &names))
	require.Greater(t, len(names.Result), 100)
	for _, name := range names.Result {
		for _, args := range []string{"", "/3", "/3/3"} {
			request := "GET /" + strings.ReplaceAll(name, "|", "/") + args
			c.do(request, "")
			require.Regexp(t, ` name= .* flags=N db=0 sub=0 .* multi=-1 .* resp=2 `, c.do("GET /client/info", ""), request)
		}
	}
}

func TestAFailingDiskSaysWhetherTheCommandRan(t *testing.T) {
	var failing atomic.Bool
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			return syscall.EIO
		}
		return nil
	}))
	c := newFixture(t, setup{prepare: func(e *engine.Engine, config *service.Config) {
		disk, err := persist.Open(t.Context(), e, persist.Options{Dir: "/dir", FS: fs, Logger: quiet})
		require.NoError(t, err)
		config.Disk = disk
		t.Cleanup(func() {
			failing.Store(false)
			assert.NoError(t, disk.Close(context.Background()))
		})
	}}).dial()
	assert.Equal(t, `200 {"result":1}`, c.do("GET /incr/n", ""))
	failing.Store(true)
	c.play([]exchange{
		{"GET /incr/n", "", `500 {"error":"MISCONF the disk is failing, so the command may or may not be kept`},
		{"GET /incr/n", "", `503 {"error":"MISCONF the disk is failing, so the command was not run`},
		{"POST /multi-exec", `[["INCR","n"]]`, `503 {"error":"EXECABORT `},
		{"POST /pipeline", `[["PING"],["INCR","n"]]`, `200 [{"result":"PONG"},{"error":"MISCONF `},
	})
}

func TestOnlyWhatWasNotRunIsUnavailable(t *testing.T) {
	for text, want := range map[string]int{
		"CLUSTERDOWN no leader could be reached":   http.StatusServiceUnavailable,
		"OOM command not allowed":                  http.StatusServiceUnavailable,
		"UNCERTAIN the leader was lost":            http.StatusInternalServerError,
		"ERR internal error; see the server's log": http.StatusInternalServerError,
		"NOSCRIPT No matching script":              http.StatusBadRequest,
	} {
		assert.Equal(t, want, statusOf([]byte(text)), text)
	}
}

func TestRequestsShowInTheStatus(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial()
	c.do("POST /pipeline", array(`["PING"]`, 3))
	c.with().do("GET /ping", "")
	status := f.service.Status()
	assert.Equal(t, 1, status.Clients)
	assert.EqualValues(t, 3, status.Commands)
	assert.EqualValues(t, 1, status.Latency.Counts[0])
	assert.Contains(t, c.do("GET /info/errorstats", ""), "errorstat_NOAUTH:count=1")
}
