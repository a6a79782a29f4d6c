// Command example is a small application behind the middleware. It allows 5 failed
// logins a minute from each address and 10 an hour on each account, and 60 other
// requests a minute from each address. The password of every account is "secret".
//
//	go run ./client/example --listen 127.0.0.1:8080
//	curl -i 127.0.0.1:8080/login -d 'account=zoe@example.com&password=guess'
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/text/unicode/norm"

	"rlserver/client"
	"rlserver/client/httplimit"
)

type options struct {
	Listen         string `default:"127.0.0.1:8080" placeholder:"ADDR" help:"Address to serve HTTP on (default: ${default})."`
	RedisURL       string `name:"redis-url" env:"REDIS_URL" placeholder:"URL" help:"The rlserver to count on. With none, counts stay in this process."`
	TrustedProxies int    `placeholder:"N" help:"Number of proxies in front that add to X-Forwarded-For."`
}

func main() {
	var opts options
	kong.Parse(&opts, kong.Name("example"), kong.Description("A small application with rate limits."))
	if err := run(context.Background(), opts); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts options) error {
	limits, err := client.New(client.Options{URL: opts.RedisURL})
	if err != nil {
		return err
	}
	defer limits.Close()
	// A wrong password should stop the start. A server that is down should not.
	if err := limits.Ping(ctx); err != nil && !errors.Is(err, client.ErrUnavailable) {
		return err
	}

	handler, err := newHandler(limits, opts.TrustedProxies)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", opts.Listen)
	if err != nil {
		return err
	}
	log.Printf("listening; try: curl -i http://%s/login -d 'account=zoe&password=guess'", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}

func newHandler(limits *client.Client, trustedProxies int) (http.Handler, error) {
	limited, err := httplimit.New(httplimit.Options{
		Scopes: []httplimit.Scope{{
			Method: http.MethodPost, Path: "/login",
			Limiter: limits.MustLimiter("login", client.Sliding(5, "1m")),
			ByKey: []httplimit.KeyLimiter{{
				Limiter: limits.MustLimiter("account", client.Sliding(10, "1h")),
				Key:     func(r *http.Request, _ string) string { return account(r) },
			}},
			RefundIf: httplimit.StatusIs(http.StatusOK),
		}},
		Limiter:  limits.MustLimiter("site", client.Sliding(60, "1m")),
		Identity: httplimit.Identity{TrustedProxies: trustedProxies},
	})
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", login)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "Hello. You are counted as %s.\n", limited.Key(r))
	})
	// The account's key reads the form, so the cap on its size goes outside.
	return http.MaxBytesHandler(limited.Wrap(mux), 1<<20), nil
}

// account returns the one spelling of the account that a login names. The limiter
// and the handler both use it, so that no other spelling gets a fresh count.
func account(r *http.Request) string {
	return strings.ToLower(strings.TrimSpace(norm.NFKC.String(r.PostFormValue("account"))))
}

func login(w http.ResponseWriter, r *http.Request) {
	name := account(r)
	if name == "" || r.PostFormValue("password") != "secret" {
		http.Error(w, "Wrong account or password.", http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "Logged in as %s.\n", name)
}
