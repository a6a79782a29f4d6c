package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"rlserver/internal/budget"
)

func offlineConn() *conn {
	return &conn{account: budget.NewPool(nil).NewAccount(nil)}
}

// parse returns the commands of a request, with nil for one that cannot be run.
func parse(target *url.URL, body []byte) (commands [][]string, refused *refusal) {
	q := request{conn: offlineConn()}
	if refused := q.read(&http.Request{URL: target, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: -1}); refused != nil {
		return nil, refused
	}
	commands = make([][]string, len(q.commands))
	for i, cmd := range q.commands {
		for _, word := range q.wordsOf(cmd) {
			if cmd.err == nil {
				commands[i] = append(commands[i], string(word))
			}
		}
	}
	return commands, nil
}

// parseNaively is parse for a pipeline, on encoding/json.
func parseNaively(body []byte) (commands [][]string, ok bool) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	var batch [][]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if !utf8.Valid(body) || !json.Valid(body) || decoder.Decode(&batch) != nil || batch == nil {
		return nil, false
	}
	commands = make([][]string, len(batch))
	for i, values := range batch {
		if values == nil {
			return nil, false
		}
		runs := true
		for _, value := range values {
			switch value.(type) {
			case string, json.Number, bool:
				commands[i] = append(commands[i], fmt.Sprint(value))
			default:
				runs = false
			}
		}
		if !runs {
			commands[i] = nil
		}
	}
	return commands, true
}

func FuzzPipelineIsReadAsEncodingJSONReadsIt(f *testing.F) {
	for _, seed := range []string{
		`[]`, `[["GET","k"],["SET","k",-1.50e3,true]]`, ` [ [ "a\n\u00e9\ud800\\" , "\"" ] , [ ] ] `, `[["a",null],["a",{"b":[1],"b":2}]]`, `[["a"],]`, `[null]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, refused := parse(&url.URL{Path: "/pipeline"}, body)
		if refused != nil && strings.Contains(refused.text, "changes a connection") {
			return
		}
		want, ok := parseNaively(body)
		require.Equal(t, ok, refused == nil, refused)
		require.Equal(t, want, got)
	})
}

func FuzzAnyWordsSurviveAURL(f *testing.F) {
	f.Add("a/b", "", "\xff%2F", "E X", "1&2=3")
	f.Fuzz(func(t *testing.T, first, second, body, name, value string) {
		if body == "" || name == "" || name == tokenOption || value == "" {
			return
		}
		target, err := url.ParseRequestURI(fmt.Sprintf("/x/%s/%s/?%s=%s", url.PathEscape(first), url.PathEscape(second), url.QueryEscape(name), url.QueryEscape(value)))
		require.NoError(t, err)
		got, refused := parse(target, []byte(body))
		require.Nil(t, refused)
		require.Equal(t, [][]string{{"x", first, second, body, name, value}}, got)
	})
}

func FuzzAnyStringSurvivesAResponse(f *testing.F) {
	f.Add([]byte("\"\\\r\n😀\xf0\x9f\x80"), uint16(pieceBytes-6))
	f.Fuzz(func(t *testing.T, text []byte, padding uint16) {
		text = append(bytes.Repeat([]byte("x"), int(padding)), text...)
		respond := func(format format, into any) {
			w, p := httptest.NewRecorder(), response{conn: offlineConn()}
			p.start(w, single, format, 1)
			require.NoError(t, p.add(redcon.AppendBulk(nil, text)))
			p.finish()
			require.True(t, utf8.Valid(w.Body.Bytes()))
			require.NoError(t, json.Unmarshal(w.Body.Bytes(), &struct{ Result any }{into}))
		}
		var plain string
		var decoded []byte
		respond(plainJSON, &plain)
		respond(base64JSON, &decoded)
		require.Equal(t, string([]rune(string(text))), plain)
		require.Equal(t, string(text), string(decoded))
	})
}
