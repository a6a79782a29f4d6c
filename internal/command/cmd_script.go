package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/resp"
	"rlserver/internal/script"
)

func scriptCommands() []*command {
	const (
		flags  = ownLocking | locksAll | notInScripts | needsUser
		syntax = " numkeys [key ...] [arg ...]"
	)
	return []*command{
		{
			name: "eval", arity: -3, keys: countedKeys, flags: flags | writes, run: evalWith(bySource),
			syntax: "script" + syntax, summary: "Runs a Lua script, with nothing in between its commands.",
		},
		{
			name: "evalsha", arity: -3, keys: countedKeys, flags: flags | writes, run: evalWith(bySHA),
			syntax: "sha1" + syntax, summary: "Runs a script that the server has seen before.",
		},
		{
			name: "eval_ro", arity: -3, keys: countedKeys, flags: flags | reads, run: evalWith(bySource),
			syntax: "script" + syntax, summary: "Runs a Lua script that may not write.",
		},
		{
			name: "evalsha_ro", arity: -3, keys: countedKeys, flags: flags | reads, run: evalWith(bySHA),
			syntax: "sha1" + syntax, summary: "Runs a script that the server has seen before, and that may not write.",
		},
		{
			name: "script", arity: -2, flags: flags, route: toShard, summary: "Manages the scripts that the server has seen.",
			subcommands: []*command{
				{name: "load", arity: 3, run: scriptLoad, route: toAllShards, merge: sameOnAll, syntax: "script", summary: "Keeps a script, and returns its SHA-1."},
				{name: "exists", arity: -3, run: scriptExists, route: toAllShards, merge: trueOnAll, syntax: "sha1 ...", summary: "Says which of the scripts the server has."},
				{name: "flush", arity: -2, flags: audited, run: scriptFlush, route: toAllShards, merge: sameOnAll, syntax: "[ASYNC | SYNC]", summary: "Forgets every script."},
			},
		},
	}
}

func evalWith(find func(*Context, []byte) (*script.Script, error)) handler {
	return func(c *Context, args [][]byte) error {
		n, err := parseInt(args[2])
		rest := args[3:]
		switch {
		case strings.HasPrefix(c.cmd.name, "evalsha") && len(args[1]) != script.SHABytes:
			return errNoScript
		case err != nil:
			return err
		case n > int64(len(rest)):
			return errors.New("Number of keys can't be greater than number of args")
		case n < 0:
			return errors.New("Number of keys can't be negative")
		}
		s, err := find(c, args[1])
		if err != nil {
			return err
		}
		return c.runScript(s, rest[:n], rest[n:])
	}
}

// errStartAgain cuts short a script that needs a lock which it cannot wait for.
var errStartAgain = errors.New("it has to start again")

// After a script is cut short, its client's next command is delayed by restFactor
// times as long as the script ran, up to maxRest. A client that repeats the script
// then leaves its locks free most of the time.
const (
	restFactor = 25
	maxRest    = time.Second
)

func (c *Context) runScript(s *script.Script, keys, args [][]byte) (err error) {
	var locks engine.Locks
	for _, key := range c.keys {
		locks |= key.Lock()
	}
	host, cmd, atomic := &c.script, c.cmd, c.atomic
	host.ctx, host.readOnly, c.atomic = c, s.ReadOnly || cmd.flags&reads != 0, true
	budget := script.Budget{MaxHeapBytes: c.service.config.ScriptMemory, Strings: c.wire}
	full := c.tx.Attempt(locks, func() (keep bool) {
		err = s.Run(host, &budget, keys, args, c.wire)
		if raised, ok := err.(script.Error); ok { //nolint:errorlint // never wrapped, and As allocates
			err = codedError(raised)
			return true
		}
		return err == nil && !c.wire.Full()
	})
	c.cmd, c.atomic = cmd, atomic
	if full != nil {
		return full
	}
	if c.wire.Full() {
		return c.overflow()
	}
	if err != nil {
		if _, raised := errors.AsType[codedError](err); !raised {
			c.rest = min(c.rest+restFactor*budget.Spent(), maxRest)
		}
		c.service.warnings.Warn("a script failed; if its limiter fails open, it is not limiting", "error", err, "user", c.user.Name())
	}
	return err
}

// A scriptHost is what a script calls commands through.
type scriptHost struct {
	ctx      *Context
	readOnly bool
}

// Call implements script.Host.
func (h *scriptHost) Call(args [][]byte, out resp.Replier) error {
	c := h.ctx
	var call call
	defer func(keys int) { c.out, c.parser.keys = c.wire, c.parser.keys[:keys] }(len(c.parser.keys))
	c.out = out
	c.parser.prepare(&call, args)

	var err error
	switch {
	case call.cmd == nil:
		c.service.unknown.note(c.service.table, args)
		err = errors.New("Unknown Redis command called from script")
	case call.err != nil:
		err = errors.New("Wrong number of args calling Redis command from script")
	case call.cmd.flags&notInScripts != 0:
		err = errors.New("This Redis command is not allowed from script")
	case !c.user.Unrestricted() && c.user.Check(call.cmd.acl, args, call.keys) != nil:
		err = errors.New("ACL failure in script: " + c.authorize(&call).Text())
	case h.readOnly && call.cmd.flags&(writes|publishes) != 0:
		err = errors.New("Write commands are not allowed from read-only scripts.")
	case call.cmd.route == toAllShards && c.site.Shards > 1:
		err = fmt.Errorf("a script runs on one shard, and '%s' needs all %d: send it outside the script", call.cmd, c.site.Shards)
	case !c.owns(call.keys):
		err = errForeignKey
	case !c.tx.Extend(call.locks):
		return errStartAgain
	case c.tx.Overdrawn():
		return engine.ErrFull
	default:
		if len(call.keys) > 1 { // so that their cache misses overlap
			c.tx.Prefetch(call.keys[:min(len(call.keys), lookahead)])
		}
		if err = c.invoke(&call); errors.Is(err, errStartAgain) {
			return err
		}
	}
	if err != nil {
		out.Error(errorText(err))
	}
	return nil
}

// MayCall implements script.Host.
func (h *scriptHost) MayCall(args [][]byte) (bool, error) {
	tried := h.ctx.service.table.parse(args)
	switch {
	case tried.cmd == nil:
		return false, errors.New("Invalid command passed to redis.acl_check_cmd()")
	case tried.err != nil:
		return false, errors.New("Wrong number of args for redis.acl_check_cmd()")
	}
	return h.ctx.user.Check(tried.cmd.acl, args, tried.keys) == nil, nil
}

var errForeignKey = errors.New("Script attempted to access a non local key in a cluster node: give its keys one {hash tag}")

// owns reports whether some keys are all in the shard that c runs on.
func (c *Context) owns(keys []engine.Key) bool {
	for i := 0; c.site.Shards > 1 && i < len(keys); i++ {
		if slotmap.ShardOf(slotmap.SlotOf(keys[i].Name()), c.site.Shards) != c.site.Shard {
			return false
		}
	}
	return true
}

// CountError implements script.Host.
func (h *scriptHost) CountError(text string) { h.ctx.service.CountError(text) }

// The most lines that all scripts may log in a logging.Period, and the longest.
const (
	scriptLogLines = 200
	scriptLogBytes = 2048
)

// Log implements script.Host.
func (h *scriptHost) Log(level slog.Level, message string) {
	s := h.ctx.service
	if !s.config.Logger.Enabled(context.Background(), level) {
		return
	}
	if skipped, due := s.scriptLog.Admit("", time.Now()); due {
		s.config.Logger.Log(context.Background(), level, "redis.log",
			"message", message[:min(len(message), scriptLogBytes)], "user", h.ctx.user.Name(), "skipped", skipped)
	}
}
