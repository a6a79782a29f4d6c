package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/transfer"
)

const importDescription = `Add the keys of an export, or of a running Redis, to a server or cluster.

    rlserver import redis://localhost < counts.rl
    rlserver import redis://localhost --from redis://old-redis --match 'limit:*'

A rate-limit key that is already there gets the larger of each count, and any plan,
override or ban that it lacks. Any other key that is already there is kept as it is.
So it is safe to run this again.

The exit status is 0 once every key is durable, 3 if some of Redis's keys could
not be copied, and 1 if the import failed.`

// errKeysLeftOut has an exit status of its own.
var errKeysLeftOut = errors.New("could not be copied")

type importOptions struct {
	Server connectOptions `embed:""`
	From   string         `placeholder:"REDIS_URL" help:"Copy from this Redis, or the Redis Cluster that it is in, in place of reading standard input."`
	Match  string         `placeholder:"PATTERN" help:"With --from, copy only the keys that match, as in SCAN."`
	Redis  credentials    `embed:"" prefix:"from-" group:"The same, for --from"`
}

func importKeys(ctx context.Context, args []string) error {
	var opts importOptions
	parse(&opts, helpIfNone(args), "rlserver import", importDescription)
	switch {
	case opts.From != "":
	case opts.Match != "":
		return errors.New("--match needs --from: a file is imported in whole")
	case term.IsTerminal(int(os.Stdin.Fd())):
		return errors.New("nothing to import: add < FILE, or --from REDIS_URL")
	}
	server, err := opts.Server.connectToAll(ctx)
	if err != nil {
		return err
	}
	defer server.Close()

	progress := newProgress("importing")
	var counts engine.Imported
	var leftOut int64
	if opts.From == "" {
		counts, err = transfer.Import(ctx, server, os.Stdin, progress.show)
	} else {
		from, badURL := opts.Redis.settingsForAll(opts.From)
		if badURL != nil {
			return fmt.Errorf("--from: %w", badURL)
		}
		counts, err = transfer.Copy(ctx, server, transfer.Source{Options: *from, Match: cmp.Or(opts.Match, "*"), LeftOut: func(db int, key string, why error) {
			leftOut++
			progress.clear()
			fmt.Fprintf(os.Stderr, "left out %s in database %d: %v\n", ascii.Quote([]byte(key)), db, why)
		}}, progress.show)
	}
	if progress.clear(); err != nil {
		return fmt.Errorf("%w; %s", err, takenBefore(err, counts))
	}
	fmt.Fprintf(os.Stderr, "imported %s: %d added, %d merged, %d kept as the server had them, %d expired\n",
		countOfKeys(counts.Keys()), counts.Added, counts.Merged, counts.Kept, counts.Expired)
	if leftOut > 0 {
		return fmt.Errorf("%s %w", countOfKeys(leftOut), errKeysLeftOut)
	}
	return nil
}

// takenBefore says what an import that failed has left on the server.
func takenBefore(err error, counts engine.Imported) string {
	const again = "so the import is not whole, and is safe to run again"
	taken := counts.Added + counts.Merged
	switch {
	case errors.Is(err, transfer.ErrUnconfirmed):
		return fmt.Sprintf("it had confirmed %s, %s", countOfKeys(taken), again)
	case taken > 0:
		return fmt.Sprintf("the server took %s before that, %s", countOfKeys(taken), again)
	}
	return "nothing was imported"
}
