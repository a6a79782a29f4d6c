package command

import (
	"cmp"

	"rlserver/internal/ascii"
)

// diagnosticCommands are those that monitoring tools send. There is no slow log and no
// latency monitor, so their commands answer as Redis's do when those are turned off,
// and CONFIG GET says that they are.
func diagnosticCommands() []*command {
	return []*command{
		{
			name: "memory", arity: -2, summary: "Tells of memory.",
			subcommands: []*command{{
				name: "usage", arity: -3, keys: keySpec{first: 2, last: 2, step: 1}, flags: reads, route: toShard, run: memoryUsage,
				syntax: "key [SAMPLES count]", summary: "Returns the bytes that a key takes.",
			}},
		},
		{
			name: "slowlog", arity: -2, flags: notInScripts, summary: "Reads the slow log, which is turned off.",
			subcommands: []*command{
				{name: "get", arity: -2, run: replyEmpty, syntax: "[count]", summary: "Returns no entries."},
				{name: "len", arity: 2, run: replyZero, summary: "Returns 0."},
			},
		},
		{
			name: "latency", arity: -2, flags: notInScripts, summary: "Reads the latency monitor, which is turned off.",
			subcommands: []*command{
				{name: "latest", arity: 2, run: replyEmpty, summary: "Returns no events."},
				{name: "history", arity: 3, run: replyEmpty, syntax: "event", summary: "Returns no samples."},
				{name: "histogram", arity: -2, run: replyEmptyMap, syntax: "[command ...]", summary: "Returns no histograms."},
			},
		},
	}
}

// memoryUsage checks SAMPLES and ignores it: the size of every key is known.
func memoryUsage(c *Context, args [][]byte) error {
	for options := args[3:]; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !ascii.Is(options[0], "SAMPLES") {
			return errSyntax
		}
		if samples, err := parseInt(options[1]); err != nil || samples < 0 {
			return cmp.Or(err, errSyntax)
		}
	}
	if bytes := c.tx.Size(c.keys[0]); bytes > 0 {
		c.out.Int(int64(bytes))
	} else {
		c.out.Null()
	}
	return nil
}

func replyZero(c *Context, _ [][]byte) error {
	c.out.Int(0)
	return nil
}

func replyEmpty(c *Context, _ [][]byte) error {
	c.out.Array(0)
	return nil
}

func replyEmptyMap(c *Context, _ [][]byte) error {
	c.out.Map(0)
	return nil
}
