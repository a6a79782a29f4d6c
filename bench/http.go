//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"time"

	"rlserver/bench/internal/load"
	"rlserver/bench/internal/proc"
	"rlserver/internal/limitheader"
)

// overHTTP measures --api beside a handler that does nothing. Its figures count decisions, not requests.
var overHTTP = comparisonTable{title: "Over HTTP", sharesRounds: true, rows: []comparison{
	at(1, 0.85, subject{withAPI, restCommand}, subject{bareHTTP, bareCommand}),
	at(16, 5, subject{withAPI, restPipeline}, subject{withAPI, restCommand}),
	at(1, 0.85, subject{withAPI, forwardAuth}, subject{bareHTTP, bareAuth}),
	at(1, 0, subject{withAPI, forwardAuth}, subject{bareHTTP, bareHeaders}),
}}

var (
	restCommand  = workload{name: "POST /", pipeline: 1, request: postCommand("/", false), read: readDecision}
	restPipeline = workload{name: "POST /pipeline", pipeline: 16, request: postCommand("/pipeline", true), read: readDecision}
	forwardAuth  = workload{name: "GET /auth", pipeline: 1, request: askAuth("/auth"), read: readAuth}

	bareCommand = workload{name: "a fixed decision", pipeline: 1, request: restCommand.request, check: isDecision}
	bareAuth    = workload{name: "an empty 200", pipeline: 1, request: askAuth("/auth"), check: equals(http.StatusOK)}
	bareHeaders = workload{name: "fixed limit headers", pipeline: 1, request: askAuth("/headers"), check: equals(http.StatusOK, quota, quota-1)}
)

const benchToken = "a-password-of-the-usual-length-32"

// withAPI has a password, as a server that others can reach must.
var withAPI = setup{start: func(ctx context.Context, b *bench, d *deployment) error {
	port, err := d.reservePort()
	if err != nil {
		return err
	}
	rules := fmt.Appendf(nil, "[rules]\n'ip:*' = 'sliding %d %v'\n[[routes]]\nmatch = '/api/*'\nkeys = ['ip:$ip']\n", quota, hotWindow.Seconds())
	program := b.withRuleFile(rules).With("--api", port.Addr(), "--requirepass", benchToken)
	program.NoPing, d.loadPort = true, port.Number
	return d.add(ctx, program, b.cores[:1])
}}

// bareHTTP is this program, run with --bare-http.
var bareHTTP = singleProcess("bare net/http", func(b *bench) proc.Program {
	return proc.Program{Name: "bare net/http", Path: "/proc/self/exe", Args: []string{"--bare-http"}, Under: b.Dir, NoPing: true}
})

// serveBareHTTP does the least that net/http allows, with no timeouts. It reads a POST and
// sends a fixed decision. Any other request gets an empty 200, which at /headers has
// fixed values of the three headers that /auth sends.
func serveBareHTTP(port int) error {
	debug.SetGCPercent(800) // the most that rlserver gives itself with --api, or the comparison would flatter it
	contentType, reply := []string{"application/json"}, fmt.Appendf(nil, `{"result":[1,%d,%d,0,%d]}`, quota, quota-1, time.Now().UnixMilli())
	limit, remaining, reset := []string{fmt.Sprint(quota)}, []string{fmt.Sprint(quota - 1)}, []string{fmt.Sprint(time.Now().Unix())}
	return http.ListenAndServe(fmt.Sprint("127.0.0.1:", port), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			_, _ = io.Copy(io.Discard, r.Body) // the load generator notices any failure
			w.Header()["Content-Type"] = contentType
			_, _ = w.Write(reply)
		} else if r.URL.Path == "/headers" {
			h := w.Header()
			h[limitheader.Limit], h[limitheader.Remaining], h[limitheader.Reset] = limit, remaining, reset
		}
	}))
}

func postCommand(path string, batch bool) preparation {
	return func(_ context.Context, _ *proc.Process, window time.Duration) (*load.Request, error) {
		head := "POST " + path + " HTTP/1.1\nHost: 127.0.0.1\nAuthorization: Bearer " + benchToken + "\nContent-Type: application/json"
		return load.NewJSONRequest(head, fmt.Sprintf(`["RL.SLIDING",%q,%d,"%ds"]`, load.Key, quota, window/time.Second), batch), nil
	}
}

// askAuth asks as Caddy and Traefik do, for a visitor with an address of its own for each key.
func askAuth(path string) preparation {
	return func(context.Context, *proc.Process, time.Duration) (*load.Request, error) {
		heads := make([]string, hotKeys)
		for key := range heads {
			heads[key] = fmt.Sprintf("GET %s HTTP/1.1\nHost: 127.0.0.1\nRlserver-Token: %s\nX-Forwarded-Method: GET\nX-Forwarded-Uri: /api/items\n"+
				"X-Forwarded-For: 10.%d.%d.%d", path, benchToken, key>>16, byte(key>>8), byte(key))
		}
		return load.NewHeadRequest(heads, limitheader.Limit, limitheader.Remaining), nil
	}
}

func readAuth(reply []int64) (allowed bool, remaining int64, err error) {
	if len(reply) != 3 || reply[0] != http.StatusOK && reply[0] != http.StatusTooManyRequests || reply[1] != quota {
		return false, 0, errors.New("not a 200 or a 429 with the limit headers")
	}
	return reply[0] == http.StatusOK, reply[2], nil
}
