package command

import (
	"maps"
	"slices"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/glob"
)

func serverCommands() []*command {
	return []*command{
		{name: "info", arity: -1, flags: ownLocking | locksAll, route: toNode, run: info, syntax: "[section ...]", summary: "Describes the server."},
		{
			name: "config", arity: -2, flags: notInScripts, summary: "Reads the server's settings.",
			subcommands: []*command{{
				name: "get", arity: -3, run: configGet,
				syntax: "pattern ...", summary: "Returns the settings that match, never the password.",
			}},
		},
		{name: "time", arity: 1, flags: ownLocking, route: toClock, run: serverTime, summary: "Returns the server's clock, in seconds and microseconds."},
		{name: "dbsize", arity: 1, flags: reads | locksAll, run: dbSize, route: toAllShards, merge: sumOfAll, summary: "Counts the keys in the database."},
		{
			name: "flushdb", arity: -1, flags: writes | locksAll | audited, run: flushWith((*engine.Tx).FlushDB), route: toAllShards, merge: sameOnAll,
			syntax: "[ASYNC | SYNC]", summary: "Deletes every key in the database.",
		},
		{
			name: "flushall", arity: -1, flags: writes | locksAll | audited, run: flushWith((*engine.Tx).FlushAll), route: toAllShards, merge: sameOnAll,
			syntax: "[ASYNC | SYNC]", summary: "Deletes every key in every database.",
		},
	}
}

func info(c *Context, args [][]byte) error {
	c.tally.post()
	var held *engine.Tx
	if c.atomic {
		held = c.tx
	}
	c.out.Text(c.service.config.Host.Info(c.user, held, args[1:]))
	return nil
}

func configGet(c *Context, args [][]byte) error {
	settings := c.service.config.Host.Settings()
	maps.DeleteFunc(settings, func(name, _ string) bool {
		return !slices.ContainsFunc(args[2:], func(pattern []byte) bool {
			return glob.Match(ascii.AppendLower(nil, pattern), []byte(name))
		})
	})
	c.out.Map(len(settings))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		c.out.Strings(name, settings[name])
	}
	return nil
}

func serverTime(c *Context, _ [][]byte) error {
	// The batch's reading of the clock would repeat through a pipeline.
	var micros int64
	c.tx.Run(0, engine.Instant{}, func() { micros = c.tx.Time().UnixMicro() })
	c.out.Array(2)
	c.out.Bulk(c.digits(micros / 1e6))
	c.out.Bulk(c.digits(micros % 1e6))
	return nil
}

func dbSize(c *Context, _ [][]byte) error {
	c.out.Int(int64(c.tx.Len()))
	return nil
}

// flushWith ignores ASYNC and SYNC: the keys go at once either way, and their
// memory follows in the background.
func flushWith(flush func(*engine.Tx)) handler {
	return func(c *Context, args [][]byte) error {
		if !isFlushMode(args[1:]) {
			return errSyntax
		}
		flush(c.tx)
		c.out.OK()
		return nil
	}
}

func isFlushMode(words [][]byte) bool {
	return len(words) == 0 || len(words) == 1 && (ascii.Is(words[0], "ASYNC") || ascii.Is(words[0], "SYNC"))
}
