package client_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"time"

	"rlserver/client"
	"rlserver/engine/enginetest"
)

func Example() {
	// With a URL here, the counts are kept on that server.
	limits, err := client.New(client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer limits.Close()
	logins := limits.MustLimiter("login", client.Sliding(2, "10 m"))

	for range 3 {
		d, err := logins.Allow(context.Background(), "ada")
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(d.Allowed, d.Remaining)
	}
	// Output:
	// true 1
	// true 0
	// false 0
}

func ExampleNew() {
	limits, err := client.New(client.Options{URL: os.Getenv("REDIS_URL"), Fallback: client.FailLocal})
	if err != nil {
		log.Fatal(err)
	}
	defer limits.Close()
	if err := limits.Ping(context.Background()); err != nil {
		log.Print(err)
	}
}

func ExampleCost() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	tokens := limits.MustLimiter("tokens", client.Fixed(1000, "1d"))

	d, _ := tokens.Allow(context.Background(), "acme", client.Cost(800))
	fmt.Println(d.Allowed, d.Remaining)
	d, _ = tokens.Peek(context.Background(), "acme", client.Cost(300))
	fmt.Println(d.Allowed, d.Remaining)
	// Output:
	// true 200
	// false 200
}

func ExampleLimiter_Wait() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	crawl := limits.MustLimiter("crawl", client.Bucket(100, time.Second).Burst(1))

	for page := range 3 {
		if _, err := crawl.Wait(context.Background(), "example.com"); err != nil {
			log.Print(err)
			return
		}
		fmt.Println("fetching page", page)
	}
	// Output:
	// fetching page 0
	// fetching page 1
	// fetching page 2
}

func ExampleLimiter_WithFallback() {
	empty, _ := os.MkdirTemp("", "")
	defer os.Remove(empty)
	limits, _ := client.New(client.Options{URL: "unix://" + empty + "/no-server"})
	defer limits.Close()
	searches := limits.MustLimiter("search", client.Counter(600, "1m"))
	logins := limits.MustLimiter("login", client.Sliding(5, "1m")).WithFallback(client.FailClosed)

	d, _ := searches.Allow(context.Background(), "ada")
	fmt.Println(d.Allowed, d.Degraded)
	d, _ = logins.Allow(context.Background(), "ada")
	fmt.Println(d.Allowed, d.Degraded)
	// Output:
	// true true
	// false true
}

func ExampleOptions_clock() {
	var clock enginetest.Clock
	limits, _ := client.New(client.Options{Clock: &clock})
	defer limits.Close()
	exports := limits.MustLimiter("export", client.Sliding(1, time.Hour))

	for range 3 {
		d, _ := exports.Allow(context.Background(), "ada")
		fmt.Println(d.Allowed, d.RetryAfter)
		clock.Advance(40 * time.Minute)
	}
	// Output:
	// true 0s
	// false 20m0s
	// true 0s
}

func ExampleLimit_Lockout() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	logins := limits.MustLimiter("login", client.Sliding(1, "1m").Lockout(15*time.Minute))

	for range 2 {
		d, _ := logins.Allow(context.Background(), "ada")
		fmt.Println(d.Allowed, d.RetryAfter)
	}
	// Output:
	// true 0s
	// false 15m0s
}

func ExampleLimit_BillingDay() {
	fmt.Println(client.Fixed(10_000, client.Month).In("Europe/Paris").BillingDay(15))
	// Output: fixed 10000 month tz Europe/Paris day 15
}

func ExampleLimiter_Settle() {
	ctx := context.Background()
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	words := limits.MustLimiter("words", client.Sliding(1000, "1h"))

	// Reserve the most that the job can take, and give back what it did not.
	d, _ := words.Allow(ctx, "acme", client.Cost(800), client.Token("job-1"))
	fmt.Println(d.Remaining)
	settled, _ := words.Settle(ctx, "acme", "job-1", 150)
	d, _ = words.Peek(ctx, "acme")
	fmt.Println(settled, d.Remaining)
	// Output:
	// 200
	// true 850
}

func ExampleLimiter_Ban() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	api := limits.MustLimiter("api", client.Bucket(50, "1s"))

	if err := api.Ban(context.Background(), "mallory", client.Forever); err != nil {
		log.Print(err)
	}
	d, _ := api.Allow(context.Background(), "mallory")
	fmt.Println(d.Allowed, d.RetryAfter == client.Never)
	// Output: false true
}

func ExampleClient_AllowAll() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	users := limits.MustLimiter("user", client.Sliding(10, "1h"))
	orgs := limits.MustLimiter("org", client.Sliding(1, "1h"))

	for range 2 {
		// The braces keep both keys on one shard of a cluster.
		v, _ := limits.AllowAll(context.Background(), users.On("{acme}ada"), orgs.On("{acme}"))
		fmt.Println(v.Allowed, v.Parts[0].Remaining)
	}
	// Output:
	// true 9
	// false 9
}

func ExampleClient_Rule() {
	// With a URL here, the server's rules decide.
	limits, _ := client.New(client.Options{Rules: `
		[rules]
		"api:*"    = "bucket 50 1s"
		"api:acme" = "bucket 500 1s"
	`})
	defer limits.Close()
	api := limits.MustRule("api")

	for _, key := range []string{"ada", "acme"} {
		d, _ := api.Allow(context.Background(), key)
		fmt.Println(key, d.Limit)
	}
	// Output:
	// ada 50
	// acme 500
}

func ExampleSemaphore() {
	ctx := context.Background()
	limits, _ := client.New(client.Options{})
	defer limits.Close()
	exports := limits.MustSemaphore("export", 1, time.Minute)

	for _, holder := range []string{"job-1", "job-2", "job-1"} { // the last renews
		d, _ := exports.Acquire(ctx, "acme", holder)
		fmt.Println(holder, d.Allowed)
	}
	fmt.Println(exports.Release(ctx, "acme", "job-1"))
	// Output:
	// job-1 true
	// job-2 false
	// job-1 true
	// true <nil>
}

func ExampleLimit() {
	limits, _ := client.New(client.Options{})
	defer limits.Close()

	for _, lim := range []client.Limit{"100/minute", "bucket 50/s burst 80", client.Fixed(9000, client.Month).Of("tokens")} {
		d, _ := limits.MustLimiter("api", lim).Allow(context.Background(), "ada")
		fmt.Println(d.Remaining, "of", d.Limit)
	}
	// Output:
	// 99 of 100
	// 79 of 80
	// 8999 of 9000
}

const planRules = `
[plans]
free = ["bucket 1/s burst 5", "1000/month"]
pro  = ["bucket 50/s burst 100", "100k/month keep 35d", "200k/minute of tokens", "lease 5 2m"]

[rules]
"key:*" = "plan free"
"org:*" = "500_000_000/month of microusd"
`

// A gateway to a language model makes two calls for each request.
func ExampleGroup_Finish() {
	limits, _ := client.New(client.Options{Rules: planRules})
	defer limits.Close()
	keys, orgs := limits.MustRule("key"), limits.MustRule("org")
	ctx := context.Background()

	call := client.All(keys.On("k1", client.Plan("pro")), orgs.On("acme"))
	token := rand.Text()
	v, err := call.Allow(ctx, client.Token(token), client.CostOf("tokens", 8000))
	if err != nil || !v.Allowed {
		return
	}
	// The model answers here.
	_, err = call.Finish(context.WithoutCancel(ctx), token, client.CostOf("tokens", 2100), client.CostOf("microusd", 6300))
	if err != nil {
		log.Print(err)
	}

	v, _ = call.Peek(ctx)
	for _, l := range v.Limits {
		if l.Unit != "" {
			fmt.Println(l.Used, "of", l.Limit, l.Unit, "in", l.Window)
		}
	}
	// Output:
	// 2100 of 200000 tokens in 1m
	// 6300 of 500000000 microusd in month
}

func ExampleLimiter_Assign() {
	limits, _ := client.New(client.Options{Rules: planRules, Clock: new(enginetest.Clock)})
	defer limits.Close()
	keys, ctx := limits.MustRule("key"), context.Background()

	_, _ = keys.Allow(ctx, "k1")
	_ = keys.Assign(ctx, "k1", "pro", client.Forever)
	_ = keys.Override(ctx, "k1", "150k/month", 24*time.Hour)

	v, _ := limits.PeekAll(ctx, keys.On("k1"))
	for _, l := range v.Limits {
		fmt.Println(l.Algorithm, l.Window, l.Used, "of", l.Limit)
	}
	u, _ := keys.Usage(ctx, "k1")
	fmt.Println(u.Plan, u.Overrides[0].Limit)
	// Output:
	// bucket 1s 1 of 100
	// fixed month 1 of 150000
	// sliding 1m 0 of 200000
	// lease 2m 0 of 5
	// pro fixed 150000 month
}

func ExampleDelay() {
	limits, _ := client.New(client.Options{Clock: new(enginetest.Clock)})
	defer limits.Close()
	mail := limits.MustLimiter("mail", "bucket 2/s burst 1")

	for range 4 {
		d, _ := mail.Allow(context.Background(), "smtp", client.Delay(time.Second))
		fmt.Println(d.Allowed, d.RetryAfter)
	}
	// Output:
	// true 0s
	// true 500ms
	// true 1s
	// false 500ms
}
