// Command rlserver is a rate-limit server that speaks the Redis protocol.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// version is set by the linker; see the Makefile.
var version = "dev"

var subcommands = map[string]func(ctx context.Context, args []string) error{
	"cluster": manageCluster,
	"export":  exportKeys,
	"import":  importKeys,
	"usage":   reportUsage,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "rlserver: error:", err)
		if errors.Is(err, errKeysLeftOut) {
			os.Exit(3)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 && subcommands[args[0]] != nil {
		return untilInterrupted(ctx, func() error { return subcommands[args[0]](ctx, args[1:]) })
	}
	if len(args) == 1 && (args[0] == "help" || args[0] == "version") {
		args = []string{"--" + args[0]}
	}
	var opts options
	args, keys := cutKeys(args)
	if parse(&opts, args, "rlserver", description); opts.CheckRules != "" {
		return checkRules(os.Stdout, opts.CheckRules, keys)
	}
	return serve(ctx, &opts, opts.logger(os.Stderr))
}

var errInterrupted = errors.New("interrupted before it finished: it is safe to run again")

// untilInterrupted returns what a subcommand does, or gives up on it soon after a
// signal. A read or write of a stalled pipe or server does not notice ctx.
func untilInterrupted(ctx context.Context, subcommand func() error) error {
	done := make(chan error, 1)
	go func() { done <- subcommand() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done: // it says how far it got
		return err
	case <-time.After(500 * time.Millisecond):
		return errInterrupted
	}
}
